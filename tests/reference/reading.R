# Writes reading.json. Run from the repository root: Rscript tests/reference/reading.R
library(MASS)
library(splines)
exact <- glm.control(epsilon = 1e-14, maxit = 100)

# An effect is a function of the fit. Its gradient in the coefficients is a finite difference too.
average <- function(fit, data) {
  weighted.mean(predict(fit, data, type = "response"), weights(fit, "prior"))
}
slope <- function(column) function(fit, data) {
  h <- 1e-3 * sd(data[[column]])
  at <- function(k) average(fit, `[[<-`(data, column, value = data[[column]] + k * h))
  (8 * (at(0.1) - at(-0.1)) - (at(0.2) - at(-0.2))) / (1.2 * h)
}
move <- function(column, from, to) function(fit, data) {
  at <- function(value) { data[[column]][] <- value; average(fit, data) }
  at(to) - at(from)
}
delta <- function(fit, data, effect, covariance) {
  gradient <- apply(chol(covariance), 1, function(direction) {
    at <- function(k) { fit$coefficients <- coef(fit) + k * 1e-2 * direction; effect(fit, data) }
    (8 * (at(1) - at(-1)) - (at(2) - at(-2))) / 12e-2
  })
  c(effect(fit, data), sqrt(sum(gradient^2)))
}
case <- function(data, formula, family, effects, weights = NULL, vcov = NULL) {
  rows <- get(data)
  arguments <- list(as.formula(formula), eval(str2lang(family[1])), rows, control = exact)
  fit <- do.call(glm, c(arguments, if (!is.null(weights)) list(weights = rows[[weights]])))
  covariance <- if (is.null(vcov)) vcov(fit) else sandwich::vcovHC(fit, vcov)
  list(data = data, formula = formula, family = family[-1], weights = weights, vcov = vcov,
       effects = suppressWarnings(lapply(effects, delta, fit = fit, data = rows, covariance)))
}

logit <- c("binomial()", "binomial", "logit")
smoke <- move("smoke", 0, 1)
race <- list(`factor(race)2` = move("race", 1, 2), `factor(race)3` = move("race", 1, 3))
ages <- lapply(c(AgeF1 = "F1", AgeF2 = "F2", AgeF3 = "F3"), move, column = "Age", from = "F0")
both <- list(age = slope("age"), lwt = slope("lwt"))
birth <- c(both, race, smoke = smoke, ht = move("ht", 0, 1), ui = move("ui", 0, 1))
margins <- list(
  interaction = case("birthwt", "low ~ age + lwt + factor(race)*smoke + ht + ui", logit, birth),
  robust = case("birthwt", "low ~ age + lwt + factor(race)*smoke + ht + ui", logit, birth,
                vcov = "HC3"),
  splines = case("birthwt", "low ~ ns(age, 3) + poly(lwt, 2) * smoke",
                 c("binomial('probit')", "binomial", "probit"), c(both, smoke = smoke)),
  products = case("birthwt", "low ~ age * log(lwt) + I(age^2) + I(lwt / age) + factor(race)",
                  c("binomial('cloglog')", "binomial", "cloglog"), c(both, race)),
  number_and_factor = case("birthwt", "bwt ~ factor(race) + race:lwt + scale(age)",
                           c("Gamma()", "gamma", "inverse"), c(race, both)),
  weighted = case("birthwt", "bwt ~ bs(age, 4) + lwt + I(smoke * lwt)",
                  c("gaussian('log')", "gaussian", "log"), c(both, smoke = smoke), "race"),
  offset = case("birthwt", "ftv ~ age + sqrt(lwt) + smoke + offset(log(lwt))",
                c("poisson()", "poisson", "log"), c(both, smoke = smoke)),
  factors = case("quine", "Days ~ Eth * Age + C(Sex, sum)",
                 c("quasipoisson('sqrt')", "quasipoisson", "sqrt"),
                 c(EthN = move("Eth", "A", "N"), ages, `C(Sex, sum)M` = move("Sex", "F", "M"))),
  trials = case("menarche", "cbind(Menarche, Total - Menarche) ~ poly(Age, 3)", logit,
                list(Age = slope("Age")))
)

pseudo_r2 <- function(fit) {
  full <- c(logLik(fit)); null <- c(logLik(update(fit, . ~ 1))); n <- nobs(fit)
  cox_snell <- 1 - exp(2 * (null - full) / n)
  list(nobs = n, loglik = full, aic = AIC(fit), bic = BIC(fit),
       r2_deviance = 1 - deviance(fit) / fit$null.deviance, r2_mcfadden = 1 - full / null,
       r2_cox_snell = cox_snell, r2_nagelkerke = cox_snell / (1 - exp(2 * null / n)))
}
low <- glm(low ~ age + lwt + factor(race) + smoke, binomial, birthwt, control = exact)
claims <- glm(Claims ~ factor(District) + Age, poisson, Insurance, offset = log(Holders),
              control = exact)
weight <- glm(bwt ~ lwt + smoke, Gamma("log"), birthwt, control = exact)
jsonlite::write_json(list(
  margins = margins,
  glance = list(low = pseudo_r2(low), claims = pseudo_r2(claims)),
  odds_ratios = unname(exp(cbind(coef(low), confint.default(low, level = 0.9)))[-1, ]),
  tidy = unname(cbind(coef(summary(weight)), lmtest::coefci(weight, df = df.residual(weight))))
), "tests/reference/reading.json", auto_unbox = TRUE, digits = 12, null = "null")
