# glmnet's figures for tests/penalised. Run from the repository root.
suppressMessages({library(glmnet); library(MASS)})
glmnet.control(thresh = 1e-22, maxit = 1e7, fdev = 0, epsnr = 1e-15, mxitnr = 500)

births <- transform(birthwt, w = 1 + ftv, o = age / 50)
births_terms <- ~ age + lwt + factor(race) + smoke + ht + ui
births_x <- model.matrix(births_terms, births)[, -1]
days_x <- model.matrix(~ Eth * Sex + Age + Lrn, quine)[, -1]
# Values that Python can compute too, so that no data need be stored.
wide_x <- outer(1:40, 1:450, function(i, j) sin(i * j * 1.1 + i * i * 0.37 + j * j))
wide_y <- wide_x[, 1] - 2 * wide_x[, 2] + cos((1:40)^2)
sparse_x <- Matrix(wide_x * (abs(wide_x) > 0.9), sparse = TRUE)

steps <- c(2, 5, 9)
path <- function(x, y, family, ...) {
  fit <- glmnet(x, y, family, nlambda = 10, ...)
  list(lambdas = fit$lambda, coef = unname(t(as.matrix(coef(fit))))[steps, ],
       deviance = deviance(fit)[steps], null_deviance = fit$nulldev)
}
folds <- function(x, y, family, measure, ...) {
  lambdas <- glmnet(x, y, family, nlambda = 15, ...)$lambda
  cv <- cv.glmnet(x, y, family = family, lambda = lambdas, type.measure = measure,
                  foldid = seq_along(y) %% 5 + 1, ...)
  list(mean = cv$cvm, se = cv$cvsd, lambda_min = cv$lambda.min, lambda_1se = cv$lambda.1se)
}

with(births, jsonlite::write_json(list(
  paths = list(
    gaussian = path(births_x, bwt, "gaussian"),
    gaussian_ridge = path(births_x, bwt, gaussian(), alpha = 0),
    binomial = path(births_x, low, "binomial"),
    weights_offset = path(births_x, low, "binomial", alpha = 0.4, weights = w, offset = o),
    unstandardised = path(births_x, low, "binomial", alpha = 0.5, standardize = FALSE),
    factors = path(births_x, low, "binomial", alpha = 0.7, penalty.factor = c(0, 2, 3, 3, 1, Inf, 1)),
    no_intercept = path(births_x[, -(3:4)], low, "binomial", intercept = FALSE),
    probit = path(births_x, low, binomial("probit")),
    gamma = path(births_x, bwt, Gamma("log"), alpha = 0.5),
    poisson = path(days_x, quine$Days, "poisson"),
    poisson_ridge = path(days_x, quine$Days, "poisson", alpha = 0),
    negative_binomial = path(days_x, quine$Days, negative.binomial(1.5)),
    wide = path(wide_x, wide_y, "gaussian"),
    wide_binomial = path(wide_x, wide_y > 0, "binomial", alpha = 0.5),
    sparse = path(sparse_x, wide_y, "gaussian")
  ),
  folds = list(
    deviance = folds(births_x, low, "binomial", "deviance", weights = w),
    class = folds(births_x, low, "binomial", "class"),
    mse = folds(births_x, bwt, "gaussian", "mse"),
    mae = folds(births_x, bwt, "gaussian", "mae")
  )
), "tests/reference/penalised.json", digits = 10, auto_unbox = TRUE))
