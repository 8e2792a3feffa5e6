# Writes firth.json: brglm2's mean bias-reduced fits. Run from this folder.
library(MASS)
births <- transform(birthwt, w = 1 + seq_along(low) %% 3 / 2, heavy = as.numeric(lwt > 130))
cars <- transform(Insurance, Claims = ifelse(District == 4, 0, Claims))
fit <- function(formula, family, data, weighted = FALSE, start = NULL) {
  data$weight <- if (weighted) data$w else 1
  m <- suppressWarnings(glm(formula, family, data, weights = weight, method = brglm2::brglmFit,
                            type = "AS_mean", epsilon = 1e-11, maxit = 3000, slowit = 0.3,
                            start = start))
  stopifnot(m$converged)
  kept <- !is.na(coef(m))
  list(coef = coef(m)[kept], se = sqrt(diag(vcov(m)))[kept], dispersion = m$dispersion,
       deviance = m$deviance, null_deviance = m$null.deviance, aic = m$aic)
}
# From its own start, brglm2 runs off to 1e15 on this one.
quasi <- low ~ age + lwt + factor(ftv) + smoke
out <- lapply(c(logit = "logit", probit = "probit", cloglog = "cloglog"),
              function(link) fit(quasi, binomial(link), births, start = numeric(9)))
out <- c(out, list(
  cauchit = fit(low ~ age + lwt + smoke, binomial("cauchit"), births),
  log = fit(low ~ smoke + age, binomial("log"), births),
  identity = fit(low ~ smoke + ui, binomial("identity"), births),
  complete = fit(heavy ~ lwt + age, binomial(), births),
  aliased = fit(low ~ age + I(2 * age) + smoke, binomial(), births),
  trials = fit(cbind(Menarche, Total - Menarche) ~ Age, binomial("probit"), menarche),
  poisson = fit(Claims ~ factor(District) + offset(log(Holders)), poisson(), cars),
  poisson_sqrt = fit(ftv ~ age + smoke, poisson("sqrt"), births, TRUE),
  gaussian = fit(I(bwt / 1000) ~ lwt + smoke, gaussian(), births, TRUE),
  gaussian_log = fit(I(bwt / 1000) ~ lwt + smoke, gaussian("log"), births, TRUE),
  gamma = fit(bwt ~ lwt + smoke, Gamma(), births),
  gamma_log = fit(I(ftv + 0.1) ~ lwt + smoke, Gamma("log"), births, TRUE),
  inverse_gaussian = fit(I(bwt / 1000) ~ lwt + smoke, inverse.gaussian(), births, TRUE)
))
jsonlite::write_json(out, "firth.json", digits = I(11), auto_unbox = TRUE)
