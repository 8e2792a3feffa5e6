# Rscript tests/reference/dispersion.R > tests/reference/dispersion.json
suppressMessages({library(betareg); library(glmmTMB); library(sandwich); library(jsonlite)})
data(GasolineYield); data(FoodExpenditure); data(ReadingSkills); data(StressAnxiety)
gas <- transform(GasolineYield, batch = factor(as.integer(as.character(batch))))
food <- transform(FoodExpenditure, w = 1 + seq_along(food) %% 3)
reading <- transform(ReadingSkills, dyslexia = factor(as.character(dyslexia)))
cbpp <- transform(lme4::cbpp, w = 1 + seq_along(size) %% 3)
quine <- transform(MASS::quine, w = 1 + seq_along(Days) %% 3)
cars <- transform(cars, w = 1 + seq_along(dist) %% 3)
some <- c(1, 10, 20, 30)

from_betareg <- function(formula, data, ...) {
  fit <- eval(substitute(betareg(formula, data, link.phi = "log", ..., fstol = 1e-12)))
  x <- model.matrix(fit, "mean"); z <- model.matrix(fit, "precision")
  w <- if (is.null(weights(fit))) 1 else weights(fit)
  offset <- if (is.null(fit$offset$mean)) 0 else fit$offset$mean
  loglik <- function(b) {
    mu <- fit$link$mean$linkinv(x %*% head(b, ncol(x)) + offset)
    phi <- exp(z %*% tail(b, ncol(z)))
    sum(w * dbeta(fit$y, mu * phi, (1 - mu) * phi, log = TRUE))
  }
  # betareg reports the expected information, so the observed is differentiated numerically.
  root <- t(chol(vcov(fit)))
  at <- function(u) loglik(coef(fit) + root %*% (u - 1))
  hessian <- numDeriv::hessian(at, rep(1, nrow(root)), method.args = list(d = 0.1))
  list(
    coef = unname(coef(fit)), se = unname(sqrt(diag(root %*% solve(-hessian, t(root))))),
    loglik = as.numeric(logLik(fit)), aic = AIC(fit), response = unname(fitted(fit)[some]),
    dispersion = unname(predict(fit, type = "precision")[some]),
    pearson = unname(residuals(fit, "pearson")[some]),
    deviance = unname(residuals(fit, "deviance")[some]),
    quantile = unname(qnorm(pbetar(fit$y, fitted(fit), predict(fit, type = "precision")))[some]),
    lower = unname(predict(fit, type = "quantile", at = 0.025)[some])
  )
}

from_tmb <- function(...) {
  call <- match.call(glmmTMB); call[[1]] <- quote(glmmTMB)
  fit <- eval(call, globalenv()); b <- fit$fit$par
  for (step in 1:4) b <- b - solve(fit$obj$he(b), drop(fit$obj$gr(b)))  # to full convergence
  loglik <- -as.numeric(fit$obj$fn(b))
  list(
    coef = unname(b), se = sqrt(diag(solve(fit$obj$he(b)))), loglik = loglik,
    aic = 2 * length(b) - 2 * loglik,
    response = predict(fit, type = "response", newparams = b)[some],
    dispersion = predict(fit, type = "disp", newparams = b)[some]
  )
}

power <- list(psi = factor(NA))  # the Tweedie power is 1 + plogis(psi)
fits <- list(
  gas = from_betareg(yield ~ batch + temp, gas),
  gas_precision = from_betareg(yield ~ batch + temp | temp, gas),
  gas_loglog = from_betareg(yield ~ batch + temp, gas, link = "loglog"),
  food = from_betareg(I(food / income) ~ income + persons | persons, food),
  food_probit = from_betareg(I(food / income) ~ income | persons, food, link = "probit"),
  food_log = from_betareg(I(food / income) ~ income + persons, food, link = "log"),
  food_weights = from_betareg(I(food / income) ~ income + offset(persons / 9), food, weights = w),
  reading = from_betareg(accuracy ~ dyslexia * iq | dyslexia + iq, reading),
  stress_cloglog = from_betareg(anxiety ~ stress | stress, StressAnxiety, link = "cloglog"),
  stress_cauchit = from_betareg(anxiety ~ stress | stress, StressAnxiety, link = "cauchit"),
  stress = from_tmb(anxiety ~ stress, StressAnxiety, beta_family(), dispformula = ~stress),
  cbpp = from_tmb(cbind(incidence, size - incidence) ~ period, cbpp, betabinomial()),
  cbpp_shares = from_tmb(
    incidence / size ~ period, cbpp, betabinomial("cloglog"), dispformula = ~size, weights = size
  ),
  cbpp_weights = from_tmb(
    cbind(incidence, size - incidence) ~ period, cbpp[rep(1:56, cbpp$w), ], betabinomial("probit")
  )[1:4],
  cars = from_tmb(dist ~ speed, cars, gaussian(), dispformula = ~speed),
  cars_log = from_tmb(dist ~ log(speed), cars, gaussian("log"), dispformula = ~speed, weights = w),
  cars_gamma = from_tmb(dist ~ log(speed), cars, Gamma("log"), dispformula = ~speed),
  cars_inverse = from_tmb(
    dist ~ I(1 / speed), cars, Gamma(), dispformula = ~speed, start = list(beta = c(0.01, 0.3))
  ),
  quine = from_tmb(Days ~ Eth + Age + Lrn, quine, nbinom2(), dispformula = ~ Eth + Sex),
  quine_sqrt = from_tmb(
    Days ~ Eth + Age, quine, nbinom2("sqrt"), dispformula = ~Eth, weights = w,
    start = list(beta = c(4, 0, 0, 0, 0))
  ),
  quine_tweedie = from_tmb(
    Days ~ Eth + Age, quine, tweedie(), dispformula = ~ Eth + Sex, map = power,
    start = list(psi = qlogis(0.6))
  )
)
cat(toJSON(fits, digits = NA, auto_unbox = TRUE, pretty = TRUE))
