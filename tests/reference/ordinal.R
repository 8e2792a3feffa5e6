# Cumulative link models by ordinal::clm. Run from this folder: Rscript ordinal.R
suppressMessages({library(ordinal); library(emmeans); library(sandwich)})
sets <- list(housing = MASS::housing, survey = MASS::survey, mtcars = mtcars)
sets$housing$Sat <- factor(sets$housing$Sat, c("Low", "Medium", "High"), ordered = TRUE)
for (name in c("Infl", "Type", "Cont")) sets$housing[[name]] <- factor(as.character(sets$housing[[name]]))
sets$survey$Exer <- factor(sets$survey$Exer, c("None", "Some", "Freq"), ordered = TRUE)
sets$survey$Smoke <- factor(sets$survey$Smoke, c("Never", "Occas", "Regul", "Heavy"), ordered = TRUE)
sets$mtcars$gear <- ordered(sets$mtcars$gear)
sets$mtcars$carb <- ordered(sets$mtcars$carb)
sets$mtcars$am <- ordered(sets$mtcars$am)
tight <- clm.control(gradTol = 1e-10, relTol = 1e-12, maxIter = 300)

case <- function(data, formula, link = "logit", nominal = NULL, more = FALSE) {
  arguments <- list(as.formula(formula), data = sets[[data]], link = link, control = tight)
  if (data == "housing") arguments$weights <- quote(Freq)
  if (!is.null(nominal)) arguments$nominal <- as.formula(nominal)
  fit <- do.call(clm, arguments)
  se <- setNames(rep(NA, length(coef(fit))), names(coef(fit)))
  se[rownames(vcov(fit))] <- sqrt(diag(vcov(fit)))
  out <- list(data = data, formula = formula, link = link, nominal = nominal,
              names = names(coef(fit)), coef = unname(coef(fit)), se = unname(se),
              loglik = as.numeric(logLik(fit)), aic = AIC(fit), bic = BIC(fit),
              df_residual = fit$df.residual)
  if (!more) return(out)
  new <- sets[[data]][c(1, 14, 30), setdiff(names(sets[[data]]), all.vars(as.formula(formula))[1])]
  predicted <- predict(fit, new, interval = TRUE, se.fit = TRUE)
  first <- all.vars(as.formula(formula))[2]
  means <- emmeans(fit, first)
  chances <- summary(emmeans(fit, c(first, all.vars(as.formula(formula))[1]), mode = "prob"))
  c(out, list(predicted = lapply(predicted, unname),
              profile = unname(confint(profile(fit, nsteps = 40))),
              drop1 = drop1(fit, test = "Chisq")$LRT[-1],
              nominal_test = as.list(nominal_test(do.call("clm", arguments[names(arguments) != "control"]))[-1, ]),
              emmeans = as.list(summary(means)[c("emmean", "SE")]),
              pairs = as.list(summary(pairs(means))[c("estimate", "SE", "p.value")]),
              chances = as.list(chances[c("prob", "SE")])))
}

main <- "Sat ~ Infl + Type + Cont"
cases <- list(
  case("housing", main, more = TRUE), case("housing", main, "probit", more = TRUE),
  case("housing", main, "cloglog", more = TRUE), case("housing", main, "loglog"),
  case("housing", "Sat ~ Infl * Type + Cont"), case("housing", "Sat ~ 1"),
  case("housing", "Sat ~ Infl + Type", nominal = "~ Cont"),
  case("housing", main, nominal = "~ Cont"),
  case("housing", "Sat ~ Cont", "probit", nominal = "~ Infl + Type"),
  case("housing", "Sat ~ 1", "cloglog", nominal = "~ Infl"),
  case("survey", "Exer ~ Sex + Age + Pulse"), case("survey", "Smoke ~ Sex * Height + log(Age)", "probit"),
  case("survey", "Exer ~ Sex + offset(Height / 50)"),
  case("survey", "Exer ~ Sex + offset(Height / 50)", "loglog", nominal = "~ Pulse"),
  case("mtcars", "carb ~ hp + wt"), case("mtcars", "gear ~ mpg + I(2 * mpg) + qsec", "probit"),
  case("mtcars", "am ~ wt", "cloglog"), case("mtcars", "carb ~ poly(mpg, 2)", "loglog")
)
jsonlite::write_json(cases, "ordinal.json", digits = NA, auto_unbox = TRUE, null = "null", na = "null")
