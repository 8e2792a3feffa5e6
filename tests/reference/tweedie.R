# Writes tweedie.json: densities, tail areas, AICs and profile estimates of the power.
# Run from this folder. The amounts are simulated, and stored with the figures.
library(tweedie)
exact <- glm.control(epsilon = 1e-14, maxit = 200)
grid <- expand.grid(y = c(0.3, 1.7, 6), phi = c(0.4, 2), p = c(1.1, 1.5, 1.9, 2.5, 4))
at <- function(f) mapply(function(y, phi, p) f(y, mu = 2, phi = phi, power = p), grid$y, grid$phi, grid$p)
grid$density <- at(dtweedie)
# ptweedie is good to only about six digits.
grid$lower <- at(function(y, ...) {
  dtweedie(0, ...) + integrate(function(s) exp(s) * dtweedie(exp(s), ...), -250, log(y), rel.tol = 1e-9)$value
})

set.seed(1)
x <- round(rnorm(120), 2)
w <- 1 + seq_along(x) %% 3
claims <- signif(rtweedie(120, mu = exp(1 + 0.6 * x), phi = 2, power = 1.4), 4)
sizes <- signif(statmod::rinvgauss(120, exp(1 + 0.6 * x), dispersion = 0.2), 4)
fit <- function(y, p, ...) glm(y ~ x, statmod::tweedie(p, 0), control = exact, ...)
aic <- function(y, p) c(p, AICtweedie(fit(y, p)), AICtweedie(glm(y ~ x, statmod::tweedie(p, 0),
                                                                  weights = w, control = exact)))
power <- function(y, range) {
  inner <- function(p) {
    mu <- fitted(fit(y, p))
    optimize(function(phi) sum(log(dtweedie(y, mu = mu, phi = phi, power = p))), c(0.1, 5),
             maximum = TRUE, tol = 1e-8)
  }
  best <- optimize(function(p) inner(p)$objective, range, maximum = TRUE, tol = 1e-7)
  short <- function(p) inner(p)$objective - best$objective + qchisq(0.95, 1) / 2
  ends <- sapply(range, function(end) uniroot(short, c(end, best$maximum), tol = 1e-8)$root)
  c(best$maximum, ends, inner(best$maximum)$maximum, best$objective)
}
jsonlite::write_json(list(
  grid = unname(as.matrix(grid)), data = list(x = x, w = w, claims = claims, sizes = sizes),
  aic = list(claims = lapply(c(1.2, 1.5, 1.9), aic, y = claims),
             sizes = lapply(c(1.6, 2, 2.5, 3, 3.5), aic, y = sizes)),
  power = list(claims = power(claims, c(1.15, 1.8)), sizes = power(sizes, c(2.1, 3.9)))
), "tweedie.json", digits = I(12))
