# Rscript tests/reference/zeros.R > tests/reference/zeros.json
# The estimates of glmmTMB are polished by Newton steps on its own log-likelihood.
suppressMessages({library(pscl); library(glmmTMB); library(jsonlite)})
data(bioChemists)
bio <- bioChemists
bio$w <- 1 + seq_len(nrow(bio)) %% 3
data(quine, package = "MASS")
data(grouseticks, package = "lme4")
data(cbpp, package = "lme4")
sets <- list(bio = bio, published = bio[bio$art > 0, ], quine = quine, cbpp = cbpp,
             ticks = grouseticks, seen = grouseticks[grouseticks$TICKS > 0, ])
some <- function(x) unname(x[round(seq(1, length(x), length.out = 4))])

by_pscl <- function(kind, data, formula, dist = "poisson", link = "logit", weighted = FALSE) {
  d <- sets[[data]]
  d$prior <- if (weighted) d$w else 1
  f <- as.formula(formula)
  fit <- if (kind == "hurdle") {
    hurdle(f, d, weights = prior, dist = dist, link = link, reltol = 1e-16)
  } else {
    zeroinfl(f, d, weights = prior, dist = dist, link = link, reltol = 1e-16)
  }
  list(peer = "pscl", kind = kind, data = data, formula = formula, dist = dist, link = link,
       weighted = weighted, coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))),
       theta = if (dist == "negbin") c(fit$theta, fit$theta * fit$SE.logtheta),
       loglik = as.numeric(logLik(fit)), aic = AIC(fit), response = some(predict(fit)),
       count = some(predict(fit, type = "count")), zero = some(predict(fit, type = "zero")),
       pearson = some(residuals(fit, "pearson")), two = some(predict(fit, type = "prob")[, 3]))
}

by_tmb <- function(kind, data, formula, dist, family, zero = "~ 0", dispersion = "~ 1") {
  fit <- glmmTMB(as.formula(formula), sets[[data]], family, as.formula(zero), as.formula(dispersion))
  b <- fit$fit$par
  for (i in 1:3) b <- b - solve(fit$obj$he(b), drop(fit$obj$gr(b)))
  # glmmTMB's hurdle models a zero, and pscl's a positive response.
  sign <- ifelse(names(b) == "betazi" & kind == "hurdle", -1, 1)
  list(peer = "glmmTMB", kind = kind, data = data, formula = formula, dist = dist, zero = zero,
       dispersion = dispersion, coef = unname(b * sign),
       se = unname(sqrt(diag(solve(fit$obj$he(b))))), loglik = -as.numeric(fit$obj$fn(b)),
       aic = AIC(fit), response = some(predict(fit, type = "response")))
}

all <- "art ~ fem + mar + kid5 + phd + ment"
own <- "art ~ fem * kid5 + offset(log(phd)) | mar + ment"
days <- "Days ~ Eth + Sex + Age + Lrn | Eth"
herds <- "cbind(incidence, size - incidence) ~ period"
fits <- list()
for (kind in c("zero_inflated", "hurdle")) fits <- c(fits, list(
  by_pscl(kind, "bio", all),
  by_pscl(kind, "bio", all, "negbin"),
  by_pscl(kind, "bio", own, if (kind == "hurdle") "negbin" else "poisson", weighted = TRUE),
  by_pscl(kind, "bio", "art ~ fem + kid5 + ment | ment", "geometric"),
  by_pscl(kind, "bio", "art ~ fem + kid5 | ment", link = "probit"),
  by_pscl(kind, "bio", "art ~ fem + kid5 | ment", link = "cloglog"),
  by_pscl(kind, "bio", "art ~ fem + kid5 | ment", link = "cauchit"),
  by_pscl(kind, "quine", days),
  by_pscl(kind, "ticks", "TICKS ~ YEAR * cHEIGHT | cHEIGHT", if (kind == "hurdle") "negbin" else "poisson")
))
fits <- c(fits, list(
  by_tmb("zero_inflated", "bio", "art ~ kid5 + ment", "negbin", nbinom2, "~ ment", "~ fem"),
  by_tmb("zero_inflated", "cbpp", herds, "binomial", binomial, "~ 1"),
  by_tmb("zero_inflated", "cbpp", herds, "cloglog", binomial("cloglog"), "~ size"),
  by_tmb("hurdle", "bio", "art ~ fem + ment", "negbin", truncated_nbinom2, "~ kid5", "~ fem"),
  by_tmb("hurdle", "quine", "Days ~ Eth + Age", "gamma", ziGamma("log"), "~ Eth"),
  by_tmb("hurdle", "quine", "Days ~ Eth + Age", "gamma", ziGamma("log"), "~ Sex", "~ Lrn"),
  by_tmb("truncated", "published", all, "poisson", truncated_poisson),
  by_tmb("truncated", "published", "art ~ kid5 + offset(log(phd))", "negbin", truncated_nbinom2),
  by_tmb("truncated", "seen", "TICKS ~ YEAR + cHEIGHT", "negbin", truncated_nbinom2, dispersion = "~ cHEIGHT")
))
# Here pscl stops below the maximum.
lower <- by_pscl("zero_inflated", "bio", own, "negbin", weighted = TRUE)
lower$peer <- "local"
fits <- c(fits, list(lower))
cat(toJSON(fits, digits = NA, auto_unbox = TRUE, null = "null"), "\n")
