# glmnet's limits and R's offsets, for tests/constraints. Run from the repository root.
suppressMessages({library(glmnet); library(MASS)})
glmnet.control(thresh = 1e-22, maxit = 1e7, fdev = 0, epsnr = 1e-15, mxitnr = 500)

x <- model.matrix(~ age + lwt + factor(race) + smoke + ht + ui, birthwt)[, -1]
lower <- c(0, -0.01, -Inf, -Inf, -0.3, 0, -Inf)
upper <- c(Inf, Inf, 0.4, 0.4, 0.5, Inf, 0)
wide_x <- outer(1:40, 1:450, function(i, j) sin(i * j * 1.1 + i * i * 0.37 + j * j))
wide_y <- wide_x[, 1] - 2 * wide_x[, 2] + cos((1:40)^2)

path <- function(x, y, family, ...) {
  fit <- glmnet(x, y, family, nlambda = 10, ...)
  list(lambdas = fit$lambda, coef = unname(t(as.matrix(coef(fit))))[c(2, 5, 9), ])
}
limited <- function(...) path(x, ..., lower.limits = lower, upper.limits = upper)
lambdas <- 0.1 * 0.6^(0:9)
cv <- cv.glmnet(x, birthwt$low, family = "binomial", lambda = lambdas, lower.limits = lower,
                upper.limits = upper, foldid = seq_len(nrow(x)) %% 5 + 1)

# A coefficient at its bound is an offset.
held <- glm(low ~ age + lwt + offset(0.5 * smoke), binomial, birthwt, epsilon = 1e-14)
held <- update(held, start = coef(held))

jsonlite::write_json(list(
  paths = list(
    lasso = limited(birthwt$low, "binomial"),
    elastic_net = limited(birthwt$low, "binomial", alpha = 0.5),
    ridge = limited(birthwt$ftv, "poisson", alpha = 0),
    gaussian = limited(birthwt$bwt / 1000, "gaussian"),
    wide = path(wide_x, wide_y, "gaussian", lower.limits = 0, upper.limits = 0.5)
  ),
  cv = list(lambdas = lambdas, mean = cv$cvm),
  held = list(coef = unname(coef(held)), se = unname(sqrt(diag(vcov(held)))), aic = AIC(held),
              deviance = deviance(held), df_residual = df.residual(held))
), "tests/reference/constraints.json", digits = NA, auto_unbox = TRUE)
