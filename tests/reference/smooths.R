# Additive models by mgcv::gam(method = "REML"). Run from this folder: Rscript smooths.R
suppressMessages(library(mgcv))
tight <- gam.control(epsilon = 1e-9, newton = list(conv.tol = 1e-8))

table_of <- function(data) {
  name <- strsplit(data, "/")[[1]]
  found <- as.data.frame(getExportedValue(name[1], name[2]))
  found[] <- lapply(found, function(x) if (is.factor(x)) factor(as.character(x)) else x)
  found
}

# `ours` holds the arguments of glm() that are not written as gam()'s are.
case <- function(data, formula, family = "gaussian()", ours = list(), knots = NULL, ...) {
  d <- table_of(data)
  formulas <- lapply(formula, as.formula)
  given <- lapply(list(...), str2lang)
  fit <- do.call(gam, c(list(if (length(formulas) > 1) formulas else formulas[[1]],
                             eval(str2lang(family)), d, method = "REML", control = tight,
                             knots = knots), given))
  n <- nrow(fit$model)
  rows <- unique(round(seq(1, n, length.out = 12)))
  # Two rows with covariates beyond the data.
  new <- d[rownames(fit$model)[c(1, n)], ]
  for (name in unique(unlist(lapply(fit$smooth, function(s) all.vars(str2expression(s$term))))))
    if (is.numeric(d[[name]])) new[[name]] <- range(d[[name]], na.rm = TRUE) * c(0.8, 1.1)
  new <- new[all.vars(fit$pred.formula)]
  beyond <- suppressWarnings(predict(fit, new, se.fit = TRUE))
  inside <- predict(fit, se.fit = TRUE)
  pick <- function(x) unname(as.matrix(x)[rows, ])
  table <- summary(fit)$s.table
  list(data = data, arguments = modifyList(list(formula = formula[1], family = family, ...), ours),
       labels = I(sapply(fit$smooth, `[[`, "label")),
       sp = I(unname(if (is.null(fit$full.sp)) fit$sp else fit$full.sp)),
       rows = rows - 1, link = pick(inside$fit), se = pick(inside$se.fit),
       link_range = I(apply(as.matrix(inside$fit), 2, function(x) diff(range(x)))),
       fitted = pick(fitted(fit)), fitted_range = diff(range(fitted(fit))),
       new = as.list(new), new_link = unname(beyond$fit), new_se = unname(beyond$se.fit),
       edf = I(unname(table[, 1])), ref_df = I(unname(table[, 2])),
       statistic = I(unname(table[, 3])), p_value = I(unname(table[, 4])),
       df_residual = df.residual(fit), dispersion = fit$sig2, deviance = deviance(fit),
       df_loglik = attr(logLik(fit), "df"), aic = AIC(fit),
       k_index = I(unname(k.check(fit, subsample = 1e6, n.rep = 1)[, 3])))
}

cases <- list(
  case("MASS/mcycle", "accel ~ s(times)"),
  case("MASS/mcycle", "accel ~ s(times, k = 30)"),
  case("MASS/mcycle", "accel ~ s(times, bs = 'cr', k = 20)"),
  case("MASS/mcycle", "accel ~ s(times, bs = 'ps', k = 25)"),
  case("MASS/mcycle", "accel ~ s(times, bs = 'ps', k = 15, m = c(3, 1))"),
  case("MASS/mcycle", "accel ~ s(times, bs = 'ps', k = 15, m = 1)"),
  case("MASS/mcycle", "accel ~ s(times, m = 1, k = 15)"),
  case("MASS/mcycle", "accel ~ s(times, m = 3, k = 12)"),
  case("MASS/mcycle", "accel ~ s(times, sp = 0.01)"),
  case("MASS/mcycle", "accel ~ s(times, k = 8, fx = TRUE)"),
  case("MASS/mcycle", "accel ~ s(times, bs = 'cr', k = 6)", knots = list(times = c(5, 14, 20, 30, 40, 50)),
       ours = list(formula = "accel ~ s(times, bs = 'cr', knots = c(5, 14, 20, 30, 40, 50))")),
  case("datasets/airquality", "log(Ozone) ~ s(Solar.R) + s(Wind) + s(Temp)"),
  case("datasets/airquality", "Ozone ~ s(Wind, bs = 'cr') + s(Temp, bs = 'cr', sp = 50)", "Gamma('log')"),
  case("datasets/airquality", "Ozone ~ te(Wind, Temp)", "quasipoisson()"),
  case("datasets/airquality", "log(Ozone) ~ s(Wind, Temp, k = 20) + Solar.R", subset = "Month > 5"),
  case("datasets/airquality", "log(Ozone) ~ s(Wind, Temp, Solar.R, k = 25)"),
  case("datasets/airquality", "Temp ~ s(Day, bs = 'cc') + factor(Month)"),
  case("datasets/airquality", "Temp ~ s(Day, bs = 'cc', k = 8) + s(Month, k = 4)", knots = list(Day = c(0, 31)),
       ours = list(formula = "Temp ~ s(Day, bs = 'cc', k = 8, knots = c(0, 31)) + s(Month, k = 4)")),
  case("datasets/trees", "Volume ~ s(Girth) + s(Height)", "Gamma('log')"),
  case("datasets/trees", "Volume ~ s(Girth, k = 6) + Height", "inverse.gaussian('log')",
       ours = list(family = "inverse_gaussian('log')")),
  case("datasets/faithful", "eruptions ~ s(waiting, bs = 'cr')", "gaussian('log')"),
  case("datasets/quakes", "depth ~ s(long, lat)"),
  case("datasets/quakes", "stations ~ s(mag) + s(depth) + te(long, lat, k = c(6, 4))", "poisson()"),
  case("datasets/quakes", "stations ~ te(long, lat, mag, d = c(2, 1), k = c(10, 4))", "poisson()"),
  case("datasets/quakes", "stations ~ ti(mag) + ti(depth) + ti(mag, depth)", "poisson()"),
  case("datasets/quakes", "stations ~ s(mag, bs = 'cr') + s(depth, bs = 'ps')", "nb()",
       ours = list(family = "negative_binomial()")),
  case("MASS/Boston", "medv ~ s(lstat) + s(rm) + s(log(crim)) + s(dis) + chas"),
  case("MASS/Boston", "medv ~ te(lstat, rm, bs = c('tp', 'ps'))"),
  case("MASS/Boston", "medv ~ s(lstat) + s(rm) + ti(lstat, rm, bs = 'tp', k = 4)"),
  case("MASS/Boston", "medv ~ te(lstat, age, bs = c('cr', 'cc'), sp = c(2, 30))"),
  case("MASS/Boston", "medv ~ s(lstat) + s(lstat, by = rm)", weights = "rad"),
  case("MASS/Pima.te", "type ~ s(glu) + s(bmi) + s(age) + ped", "binomial()"),
  case("MASS/Pima.te", "type ~ s(age, bs = 'cr') + s(bmi, bs = 'ps') + glu", "binomial('probit')"),
  case("MASS/menarche", "cbind(Menarche, Total - Menarche) ~ s(Age)", "binomial('cloglog')"),
  case("MASS/Melanoma", "ulcer ~ s(thickness, k = 6) + s(age, k = 6)", "quasibinomial()"),
  case("MASS/whiteside", "Gas ~ Insul + s(Temp, by = Insul, k = 6)"),
  case("datasets/Puromycin", "rate ~ state + s(conc, by = state, k = 5, bs = 'cr')"),
  case("datasets/ChickWeight", "log(weight) ~ factor(Diet) + s(Time, k = 6) + s(Time, by = ordered(Diet), k = 6)"),
  case("MASS/crabs", "BD ~ sex + te(CL, FL, by = sex, k = 3)"),
  case("lme4/grouseticks", "TICKS ~ s(HEIGHT) + factor(YEAR) + offset(log(HEIGHT))", "nb(2.5)",
       ours = list(family = "negative_binomial(2.5)")),
  case("pscl/bioChemists", "art ~ s(ment) + s(phd) + fem", "Tweedie(1.3, 'log')",
       ours = list(family = "tweedie(1.3)")),
  case("survival/flchain", "death ~ s(age) + s(kappa, bs = 'cr') + sex", "binomial()"),
  case("survival/flchain", "age ~ s(futime, k = 15)"),
  case("survival/flchain", "death ~ s(log(kappa), age, k = 15)", "binomial()"),
  case("lme4/grouseticks", "TICKS ~ s(HEIGHT) + s(BROOD, bs = 're') + factor(YEAR)", "poisson()",
       ours = list(formula = "TICKS ~ s(HEIGHT) + (1 | BROOD) + factor(YEAR)")),
  case("lme4/sleepstudy", "Reaction ~ s(Days, k = 5) + s(Subject, bs = 're')",
       ours = list(formula = "Reaction ~ s(Days, k = 5) + (1 | Subject)")),
  case("datasets/airquality", "log(Ozone) ~ s(Temp) + s(Wind) + factor(Month)",
       ours = list(formula = "log(Ozone) ~ s(Temp) + s(Wind) | Month")),
  case("MASS/mcycle", c("accel ~ s(times, k = 20)", "~ s(times)"), "gaulss(b = 0)",
       ours = list(family = "gaussian()", dispersion = "~ s(times)")),
  case("pscl/bioChemists", c("art ~ s(ment) + fem", "~ s(ment) + kid5"), "ziplss()",
       ours = list(family = "hurdle(poisson(), zero_link='cloglog')", zero = "~ s(ment) + kid5")),
  case("MASS/Boston", "findInterval(medv, c(0, 17, 21, 25)) ~ s(lstat) + s(rm)", "ocat(R = 4)",
       ours = list(formula = "cut(medv, c(0, 17, 21, 25, 99), right = FALSE) ~ s(lstat) + s(rm)",
                   family = "ordinal()")),
  case("MASS/Boston", "I(lstat / 100) ~ s(medv) + s(age)", "betar()", ours = list(family = "beta()")),
  # This has a second, worse optimum at which a smooth is nearly straight.
  case("survival/cancer", "inst ~ s(age) + s(time) + s(meal.cal)", "poisson()",
       subset = "!is.na(wt.loss + pat.karno + ph.karno + ph.ecog)")
)
air <- na.omit(airquality)
small <- gam(log(Ozone) ~ s(Temp) + factor(Month), data = air, method = "REML", control = tight)
large <- update(small, . ~ . + s(Wind) + Solar.R)
between <- anova(small, large, test = "F")
tests <- list(resid_df = between$`Resid. Df`, statistic = between$F[2],
              terms = unname(anova(large)$pTerms.pv),
              influence = unname(rbind(influence(large), cooks.distance(large))[, 1:5]))
jsonlite::write_json(list(cases = cases, anova = tests), "smooths.json",
                     digits = I(9), auto_unbox = TRUE, null = "null", na = "null")
