# Writes mixed.json: models with random effects, by glmmTMB and lme4.
suppressMessages({library(lme4); library(glmmTMB); library(jsonlite)})

results <- list()

# `family` is pyglm's, as Python code. `options` are further arguments of glm().
record <- function(name, source, formula, family, fit, options = NULL) {
  tmb <- inherits(fit, "glmmTMB")
  table <- summary(fit)$coefficients
  components <- if (tmb) VarCorr(fit)$cond else VarCorr(fit)
  if (tmb) table <- rbind(table$cond, table$zi)
  results[[name]] <<- list(
    data = source, formula = formula, family = family, options = options,
    loglik = as.numeric(logLik(fit)), df = attr(logLik(fit), "df"),
    coef = I(unname(table[, 1])), se = I(unname(table[, 2])),
    sd = I(sort(unname(unlist(lapply(components, attr, "stddev"))))),
    satterthwaite = if ("df" %in% colnames(table)) I(unname(table[, "df"]))
  )
}

# Factors are read from text in Python, so their levels are in alphabetical order.
get_data <- function(source) {
  data(list = source[2], package = source[1], envir = environment())
  d <- as.data.frame(get(source[2]))
  if (source[2] == "epil") d <- d[d$subject != 8, ]  # releases of MASS differ in one of its counts
  d[] <- lapply(d, function(x) if (is.factor(x)) factor(as.character(x)) else x)
  d
}

linear <- function(name, source, formula, reml = TRUE, weights = NULL) {
  d <- get_data(source)
  d$.w <- if (is.null(weights)) 1 else d[[weights]]
  control <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
  fit <- lmerTest::lmer(as.formula(formula), d, REML = reml, weights = .w, control = control)
  record(name, source, formula, "gaussian()", fit, c(list(reml = reml), weights = weights))
}

tmb <- function(name, source, formula, family, r_family, zero = NULL, dispersion = NULL) {
  fit <- glmmTMB(
    as.formula(formula), get_data(source), r_family,
    ziformula = as.formula(if (is.null(zero)) "~0" else zero),
    dispformula = as.formula(if (is.null(dispersion)) "~1" else dispersion),
    control = glmmTMBControl(optCtrl = list(iter.max = 1e3, eval.max = 1e3))
  )
  record(name, source, formula, family, fit, as.list(c(zero = zero, dispersion = dispersion)))
}

quadrature <- function(name, source, formula, nodes) {
  control <- glmerControl(optimizer = "bobyqa", tolPwrss = 1e-12)
  fit <- glmer(as.formula(formula), get_data(source), binomial, nAGQ = nodes, control = control)
  record(name, source, formula, "binomial()", fit, list(quadrature = nodes))
}

sleep <- c("lme4", "sleepstudy")
linear("sleep_intercept", sleep, "Reaction ~ Days + (1 | Subject)")
linear("sleep_slope", sleep, "Reaction ~ Days + (Days | Subject)")
linear("sleep_slope_ml", sleep, "Reaction ~ Days + (Days | Subject)", FALSE)
linear("sleep_uncorrelated", sleep, "Reaction ~ Days + (Days || Subject)")
linear("sleep_slope_only", sleep, "Reaction ~ Days + (0 + Days | Subject)")
linear("sleep_quadratic", sleep, "Reaction ~ poly(Days, 2) + (poly(Days, 2) | Subject)")
linear("dyestuff", c("lme4", "Dyestuff"), "Yield ~ 1 + (1 | Batch)")
linear("dyestuff_zero", c("lme4", "Dyestuff2"), "Yield ~ 1 + (1 | Batch)")
linear("penicillin", c("lme4", "Penicillin"), "diameter ~ 1 + (1 | plate) + (1 | sample)")
linear("pastes", c("lme4", "Pastes"), "strength ~ 1 + (1 | batch/cask)")
linear("pastes_ml", c("lme4", "Pastes"), "strength ~ 1 + (1 | batch/cask)", FALSE)
linear("cake", c("lme4", "cake"), "angle ~ recipe * temp + (1 | recipe:replicate)")
linear("cake_weighted", c("lme4", "cake"), "angle ~ recipe + temp + (1 | replicate/recipe)", weights = "temp")
linear("orthodont", c("nlme", "Orthodont"), "distance ~ age * Sex + (age | Subject)")
linear("machines", c("nlme", "Machines"), "score ~ Machine + (0 + Machine | Worker)")
linear("machines_nested", c("nlme", "Machines"), "score ~ Machine + (1 | Worker/Machine)")
linear("oats", c("nlme", "Oats"), "yield ~ nitro + Variety + (1 | Block/Variety)")
linear("oats_singular", c("nlme", "Oats"), "yield ~ nitro + (nitro | Block) + (1 | Block:Variety)")
linear("pixel", c("nlme", "Pixel"), "pixel ~ day + I(day^2) + (day | Dog) + (1 | Dog:Side)")
linear("chicks", c("datasets", "ChickWeight"), "weight ~ Time * factor(Diet) + (Time | Chick)")
linear("math", c("nlme", "MathAchieve"), "MathAch ~ SES + MEANSES + Minority + (SES | School)")
linear("ratings", c("lme4", "InstEval"), "y ~ factor(service) + (1 | s) + (1 | d) + (1 | dept)")

herds <- "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"
cbpp <- c("lme4", "cbpp")
tmb("cbpp", cbpp, herds, "binomial()", binomial)
tmb("cbpp_probit", cbpp, herds, "binomial('probit')", binomial("probit"))
tmb("cbpp_cloglog", cbpp, herds, "binomial('cloglog')", binomial("cloglog"))
tmb("cbpp_rows", cbpp, paste(herds, "+ (1 | herd:period)"), "binomial()", binomial)
tmb("cbpp_beta", cbpp, herds, "beta_binomial()", betabinomial)
verbal <- c("lme4", "VerbAgg")
tmb("verbal", verbal, "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)", "binomial()", binomial)
tmb("verbal_slopes", verbal, "r2 ~ Anger + mode + (mode | id) + (Gender | item)", "binomial()", binomial)
bacteria <- c("MASS", "bacteria")
tmb("bacteria", bacteria, "y ~ trt + I(week > 2) + (1 | ID)", "binomial()", binomial)
ticks <- c("lme4", "grouseticks")
tmb("ticks", ticks, "TICKS ~ factor(YEAR) + HEIGHT + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)", "poisson()", poisson)
tmb("ticks_negbin", ticks, "TICKS ~ factor(YEAR) + cHEIGHT + (1 | LOCATION/BROOD)", "negative_binomial()", nbinom2)
tmb("ticks_inflated", ticks, "TICKS ~ cHEIGHT + (1 | LOCATION)", "zero_inflated(poisson())", poisson, "~ 1")
epil <- c("MASS", "epil")
tmb("epil", epil, "y ~ lbase * trt + lage + V4 + (1 | subject)", "poisson()", poisson)
tmb("epil_slope", epil, "y ~ lbase * trt + period + (period | subject)", "poisson()", poisson)
tmb("epil_offset", epil, "y ~ trt + offset(log(base)) + (period || subject)", "poisson()", poisson)
tmb("epil_negbin", epil, "y ~ lbase * trt + lage + (1 | subject)", "negative_binomial()", nbinom2)
tmb("epil_sqrt", epil, "y + 1 ~ trt + (1 | subject)", "poisson('sqrt')", poisson("sqrt"))
plants <- c("lme4", "Arabidopsis")
fruits <- "total.fruits ~ factor(nutrient) + amd + (1 | popu) + (1 | gen)"
tmb("fruits_negbin", plants, fruits, "negative_binomial()", nbinom2)
tmb("fruits_inflated", plants, fruits, "zero_inflated(poisson())", poisson, "~ status")
tmb("fruits_zinb", plants, fruits, "zero_inflated(negative_binomial())", nbinom2, "~ 1")
tmb("sleep_gamma", sleep, "Reaction ~ Days + (Days | Subject)", "gamma('log')", Gamma("log"))
tmb("chicks_gamma", c("datasets", "ChickWeight"), "weight ~ Time + (1 | Chick)", "gamma('log')", Gamma("log"))
tmb("orthodont_log", c("nlme", "Orthodont"), "distance ~ age + (1 | Subject)", "gaussian('log')", gaussian("log"))
tmb("sleep_dispersion", sleep, "Reaction ~ Days + (1 | Subject)", "gaussian()", gaussian, dispersion = "~ Days")
tmb("machines_beta", c("nlme", "Machines"), "I(score / 100) ~ Machine + (1 | Worker)", "beta()", beta_family)
quadrature("bacteria_3", bacteria, "y ~ trt + I(week > 2) + (1 | ID)", 3)
quadrature("bacteria_15", bacteria, "y ~ trt + I(week > 2) + (1 | ID)", 15)

wine <- get_data(c("ordinal", "wine"))
fit <- ordinal::clmm(rating ~ temp + contact + (1 | judge), data = wine)
# By default the modes are too rough for a sixth decimal; with these the Hessian is.
tight <- suppressWarnings(update(fit, control = ordinal::clmm.control(gradTol = 1e-10)))
results$wine <- list(
  data = c("ordinal", "wine"), formula = "rating ~ temp + contact + (1 | judge)", family = "ordinal()",
  loglik = as.numeric(logLik(tight)), df = fit$edf, coef = unname(coef(fit)),
  se = unname(sqrt(diag(vcov(fit)))[1:6]), sd = I(fit$ST$judge[1])
)

# A multinomial is a Poisson model with a free effect for each row. With a fixed deviation s that is
# large, each row's effect takes 1 + log(s) from the Laplace approximation, and changes nothing else.
classes <- function(name, source, formula, long_formula, s = 1e5) {
  d <- get_data(source)
  y <- factor(d[[all.vars(as.formula(formula))[1]]])
  long <- merge(cbind(d, .row = seq_along(y), .y = y), data.frame(.class = levels(y)))
  long$.n <- 1 * (long$.y == long$.class)
  long$second <- 1 * (long$.class == levels(y)[2])
  long$third <- 1 * (long$.class == levels(y)[3])
  model <- as.formula(paste(".n ~ 0 +", long_formula, "+ (1 | .row)"))
  count <- length(glmmTMB(model, long, poisson, doFit = FALSE)$parameters$theta) - 1
  fit <- glmmTMB(
    model, long, poisson,
    start = list(theta = c(rep(0, count), log(s))), map = list(theta = factor(c(seq_len(count), NA))),
    control = glmmTMBControl(optCtrl = list(iter.max = 1e3, eval.max = 1e3))
  )
  record(name, source, formula, "multinomial()", fit)
  own <- results[[name]]
  order <- order(grepl("third", names(fixef(fit)$cond)))
  own[c("coef", "se", "sd")] <- list(own$coef[order], own$se[order], head(own$sd, -1))
  own$loglik <- own$loglik + length(y) * (1 + log(s))
  results[[name]] <<- own
}
classes(
  "verbal_classes", verbal, "resp ~ Anger + (1 | id) + (1 | item)",
  "second / Anger + third / Anger + (0 + second + third | id) + (0 + second + third | item)"
)

# What follows a fit.
fit <- lmer(Reaction ~ Days + (Days | Subject), sleepstudy)
effects <- as.data.frame(ranef(fit))
oats <- get_data(c("nlme", "Oats"))[-c(1, 2, 7, 30, 31, 55), ]
split_plot <- lmerTest::lmer(yield ~ Variety + factor(nitro) + (1 | Block/Variety), oats)
pairs <- summary(pairs(emmeans::emmeans(split_plot, "Variety", lmer.df = "satterthwaite")))
herd_fit <- glmmTMB(as.formula(herds), get_data(cbpp), binomial)
herd_ends <- confint(herd_fit, method = "uniroot")[, 1:2]
after <- list(
  effects = effects$condval, effect_sd = effects$condsd, fitted = unname(fitted(fit)[1:12]),
  profile = unname(confint(fit, quiet = TRUE, signames = FALSE)),
  profile_names = rownames(confint(fit, method = "Wald", signames = FALSE)),
  drop1 = drop1(fit, test = "Chisq")[, c("AIC", "LRT")],
  f_tests = unname(as.matrix(anova(split_plot)[, 3:6])),
  pairs = unname(as.matrix(pairs[, c("estimate", "SE", "p.value")])),
  herd_profile = unname(rbind(herd_ends[1:4, ], exp(herd_ends[5, ])))
)

write_json(list(fits = results, after = after), "tests/reference/mixed.json", auto_unbox = TRUE, digits = 12, null = "null")
