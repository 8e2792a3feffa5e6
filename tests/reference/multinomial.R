# Writes multinomial.json. Run from this folder: Rscript multinomial.R
suppressMessages({library(nnet); library(MASS); library(glmnet); library(car)})

exact <- function(formula, data, ...) {
  call <- match.call()
  call[[1]] <- quote(multinom)
  call[c("reltol", "abstol", "maxit", "trace")] <- list(1e-16, 0, 10000, FALSE)
  eval(call, parent.frame())
}
figures <- function(fit) list(
  names = colnames(coef(fit)), coef = t(coef(fit)), se = t(summary(fit)$standard.errors),
  vcov_names = rownames(vcov(fit)), deviance = deviance(fit), aic = AIC(fit),
  fitted = head(unname(fitted(fit)), 4)
)

homes <- exact(Sat ~ Infl + Type + Cont, housing, weights = Freq)
crossed <- exact(Sat ~ Infl * Type + Cont, housing, weights = Freq)
null <- exact(Sat ~ 1, housing, weights = Freq)
pieces <- lapply(c(Sat ~ Type + Cont, Sat ~ Infl + Cont, Sat ~ Infl + Type), function(formula)
  deviance(exact(formula, housing, weights = Freq)))
work <- carData::Womenlf
women <- exact(partic ~ hincome * children + region, work)
shifted <- exact(partic ~ children + offset(cbind(0, hincome, hincome) / 20), work)
counts <- exact(cbind(ncases, ncontrols, ncases * ncontrols %% 3) ~ as.numeric(agegp), esoph)

x <- as.matrix(fgl[1:9])
weights <- 1 + seq_len(nrow(x)) %% 3
penalised <- function(alpha, lambda, ...) {
  fit <- glmnet(x, fgl$type, "multinomial", alpha = alpha, lambda = lambda * 2^(6:0),
                thresh = 1e-22, maxit = 1e8, ...)
  unname(sapply(coef(fit), function(b) b[, 7]))
}
path <- glmnet(x, fgl$type, "multinomial", thresh = 1e-14, nlambda = 8, lambda.min.ratio = 0.05)
folds <- seq_len(nrow(x)) %% 4 + 1
validated <- function(measure) cv.glmnet(
  x, fgl$type, family = "multinomial", lambda = path$lambda, foldid = folds,
  type.measure = measure, thresh = 1e-16, maxit = 1e8
)$cvm

jsonlite::write_json(list(
  housing = c(figures(homes), list(
    null_deviance = deviance(null), crossed_deviance = deviance(crossed), dropped = unlist(pieces),
    confint = unname(confint(homes)[, , "High"]), classes = as.character(predict(homes))
  )),
  women = c(figures(women), list(type_2 = Anova(women)[["LR Chisq"]])),
  offset = list(coef = t(coef(shifted)), deviance = deviance(shifted)),  # it has no Hessian
  counts = figures(counts),
  ridge = penalised(0, 0.05),
  lasso = penalised(1, 0.02),
  elastic_net = penalised(0.4, 0.01, weights = weights),
  unstandardised = penalised(0.7, 0.02, standardize = FALSE),
  factors = penalised(0.5, 0.03, penalty.factor = c(1, 0, 2, 1, 1, 1, 0.5, 1, 1)),
  path = list(lambda = path$lambda, explained = path$dev.ratio, nonzero = path$df),
  validation = sapply(c("deviance", "class", "mse", "mae"), validated, simplify = FALSE)
), "multinomial.json", digits = 12, auto_unbox = TRUE)
