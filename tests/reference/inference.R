# Writes inference.json: sandwich covariances, influence, linear hypotheses, GVIF, quantile residuals.
# Run from this folder. The models are those of tests/inference/conftest.py.
library(MASS)
library(sandwich)
exact <- glm.control(epsilon = 1e-14, maxit = 200)
prepare <- function(d) transform(d, a = seq_len(nrow(d)) %% 13, b = seq_len(nrow(d)) %/% 9,
                                 w = 1 + seq_len(nrow(d)) %% 3 / 2)
births <- prepare(birthwt)
gaps <- births
gaps$lwt[c(3, 50, 120)] <- NA
school <- prepare(quine)
cars <- prepare(Insurance)
cars[c("Group", "Age")] <- lapply(cars[c("Group", "Age")], function(f) factor(as.integer(f)))
girls <- prepare(menarche)
polish <- function(fit) update(fit, start = ifelse(is.na(coef(fit)), 0, coef(fit)))

fits <- list(
  logit = glm(low ~ age + lwt + factor(race) * smoke + ht, binomial, births, control = exact),
  probit_gaps = glm(low ~ age + lwt + factor(race), binomial("probit"), gaps, control = exact),
  trials = glm(cbind(Menarche, Total - Menarche) ~ Age + I(Age^2), binomial, girls, control = exact),
  gaussian = glm(bwt ~ age + lwt + factor(race), gaussian, births, weights = w, control = exact),
  aliased = glm(bwt ~ age + I(2 * age) + lwt + smoke, gaussian, births),  # epsilon also sets the rank
  gamma = glm(bwt ~ age + lwt + factor(race), Gamma, births, weights = w, control = exact),
  inverse_gaussian = glm(bwt ~ lwt + smoke, inverse.gaussian("log"), births, control = exact),
  poisson = glm(Claims ~ factor(District) + Group + Age + offset(log(Holders)), poisson, cars,
                control = exact),
  quasipoisson = glm(Days ~ Eth + Sex + Age + Lrn, quasipoisson, school, control = exact),
  tweedie = glm(Days ~ Eth + Age, statmod::tweedie(1.4, 0), school, weights = w, control = exact)
)
fits <- lapply(fits, function(fit) polish(polish(polish(fit))))
fits$negative_binomial <- glm.nb(Days ~ Eth + Sex + Age, school, control = exact)

# IWLS's last regression, without weights, for which alone vcovCL's HC3 is the jackknife.
whitened <- function(fit) {
  root <- sqrt(weights(fit, "working"))
  X <- root * model.matrix(fit)[, !is.na(coef(fit))]
  lm(root * residuals(fit, "working") ~ X - 1)
}

describe <- function(fit) {
  rows <- round(seq(1, nobs(fit), length.out = 8))
  data <- eval(fit$call$data)
  used <- as.integer(match(names(fitted(fit)), rownames(data)))
  se <- function(v) sqrt(diag(v))
  terms <- names(which(!is.na(coef(fit))))
  L <- rbind(replace(numeric(length(terms)), 2:3, c(1, -2)), replace(numeric(length(terms)), 3, 1))
  test <- function(...) {
    unlist(car::linearHypothesis(fit, L, c(0.01, 0), singular.ok = TRUE, ...)[2, 3:4])
  }
  list(
    rows = rows - 1,
    se = c(sapply(paste0("HC", 0:3), function(t) se(vcovHC(fit, t)), simplify = FALSE),
           list(a = se(vcovCL(fit, data$a)), a_HC1 = se(vcovCL(fit, data$a, "HC1")))),
    leverage = sapply(c("HC2", "HC3"), function(t) se(vcovCL(whitened(fit), data$a[used], t)),
                      simplify = FALSE),
    two_way = vcovCL(fit, data[c("a", "b")]),
    fixed = diag(vcovCL(fit, data[c("a", "b")], fix = TRUE)),
    influence = cbind(hatvalues(fit), cooks.distance(fit), rstandard(fit), rstudent(fit),
                      dffits(fit))[rows, ],
    dfbetas = dfbetas(fit)[rows[2:4], ],
    wald = list(Chisq = test(), F = test(test = "F"), HC3 = test(vcov. = vcovHC(fit))),
    gvif = if (!anyNA(coef(fit))) as.matrix(suppressMessages(car::vif(fit)))[, 1]
  )
}
out <- lapply(fits, describe)
for (name in c("gaussian", "gamma")) {
  out[[name]]$quantile <- statmod::qresiduals(fits[[name]])[out[[name]]$rows + 1]
}
out$inverse_gaussian$quantile <- with(fits["inverse_gaussian"], statmod::qresiduals(
  inverse_gaussian, summary(inverse_gaussian)$dispersion))[out$inverse_gaussian$rows + 1]

out$gaussian$jackknife <- diag(vcovJK(fits$gaussian, births$a, center = "estimate")) * 13 / 12

# Cameron and Trivedi's auxiliary regression, and Pearson's statistic.
mu <- fitted(fits$poisson)
auxiliary <- coef(summary(lm(((cars$Claims - mu)^2 - cars$Claims) / mu ~ 1)))
pearson <- function(fit) {
  x2 <- sum(residuals(fit, "pearson")^2)
  c(x2 / fit$df.residual, x2, pchisq(x2, fit$df.residual, lower.tail = FALSE))
}
out$poisson$cameron_trivedi <- c(1 + auxiliary[1], auxiliary[3], pnorm(-auxiliary[3]))
out$poisson$pearson <- pearson(fits$poisson)
out$trials$pearson <- pearson(fits$trials)
jsonlite::write_json(out, "inference.json", digits = I(11), null = "null")
