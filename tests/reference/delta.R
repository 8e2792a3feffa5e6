# Rscript tests/reference/delta.R > tests/reference/delta.json
suppressMessages({library(MASS); library(car); library(nnet); library(sandwich); library(jsonlite)})
exact <- glm.control(epsilon = 1e-14, maxit = 100)
by_car <- function(fit, texts, ...) lapply(texts, function(text)
  unname(unlist(deltaMethod(fit, text, ...))))
texts <- c("exp(10 * age)", "age / lwt", "(age - lwt)^2 / sqrt(smoke)", "smoke^age",
           "log(smoke) * pnorm(lwt)", "-age^2 + 1 / (1 + exp(-Intercept - 25 * age))")
names <- c("Intercept", "age", "lwt", "smoke")
logit <- glm(low ~ age + lwt + smoke, binomial, birthwt, control = exact)
gamma <- glm(bwt ~ age + lwt + smoke, Gamma("log"), birthwt, control = exact)
doses <- lapply(c(logit = "logit", probit = "probit"), function(link) {
  fit <- glm(cbind(Menarche, Total - Menarche) ~ Age, binomial(link), menarche, control = exact)
  found <- dose.p(fit, p = c(0.1, 0.5, 0.9))
  list(estimate = as.vector(found), se = as.vector(attr(found, "SE")))
})
classes <- multinom(race ~ age + smoke, birthwt, reltol = 1e-15, trace = FALSE, Hess = TRUE)
flat <- setNames(as.vector(t(coef(classes))), letters[1:6])
cat(toJSON(list(
  texts = texts, logit = by_car(logit, texts, parameterNames = names),
  robust = by_car(logit, texts, parameterNames = names, vcov. = vcovHC(logit, "HC3"), level = 0.9),
  gamma = by_car(gamma, texts[1:2], parameterNames = names), doses = doses,
  classes = by_car(flat, "exp(c - f)", vcov. = unname(vcov(classes)))
), digits = NA, auto_unbox = TRUE, pretty = TRUE))
