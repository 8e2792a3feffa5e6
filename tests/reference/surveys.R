# Rscript tests/reference/surveys.R > tests/reference/surveys.json
suppressMessages({library(survey); library(sandwich); library(car); library(pscl); library(jsonlite)})
exact <- glm.control(epsilon = 1e-14, maxit = 100)
settled <- function(fit) eval(bquote(update(fit, start = .(coef(fit)))))  # for final weights
# The 2011 Canadian Election Study is stratified by province. Its clusters here are made up.
d <- carData::CES11
i <- seq_len(nrow(d))
d <- transform(d, town = i %% 7, street = i %% 21, towns = 12, streets = 5, age = ifelse(i %% 50, 18 + id %% 60, NA))
strat <- svydesign(~1, strata = ~province, weights = ~weight, fpc = ~population, data = d)
one <- svydesign(~street, weights = ~weight, data = d)
two <- svydesign(~town + street, fpc = ~towns + streets, data = d)
both <- svydesign(~town, strata = ~province, weights = ~weight, nest = TRUE, data = d)
jack <- sapply(0:20, function(k) d$weight * (d$street != k) * 21 / 20)
replicated <- function(...) svrepdesign(data = d, repweights = jack, weights = ~weight, ...)
fits <- list(
  stratified = settled(svyglm(abortion ~ importance + urban, strat, family = quasibinomial(), control = exact)),
  clustered = svyglm(age ~ gender + education, one),
  two_stage = svyglm(age ~ gender + urban, two),
  counts = settled(svyglm(age ~ gender, two, family = quasipoisson(), control = exact)),
  logistic = settled(svyglm(abortion ~ age + importance, both, family = quasibinomial(), control = exact)),
  domain = settled(svyglm(abortion ~ gender, subset(both, age > 72), family = quasibinomial(), control = exact)),
  jackknife = svyglm(age ~ gender + urban, replicated(type = "JK1", scale = 20 / 21)),
  bootstrap = svyglm(age ~ gender, replicated(type = "bootstrap", mse = TRUE)),
  fay = svyglm(abortion ~ urban, replicated(type = "Fay", rho = 0.3), family = quasibinomial(), control = exact)
)
out <- lapply(fits, function(fit) list(
  coef = unname(coef(fit)), se = unname(SE(fit)), p = unname(coef(summary(fit))[, 4]),
  df = df.residual(fit), deviance = deviance(fit), lower = unname(confint(fit)[, 1])
))
out$wald <- Anova(fits$logistic, type = 3)$Chisq

belts <- as.data.frame(Seatbelts)
fit <- settled(glm(DriversKilled ~ law + log(kms) + PetrolPrice, poisson, belts, control = exact))
se <- function(v) unname(sqrt(diag(v)))
out$hac <- list(
  auto = se(NeweyWest(fit, prewhite = FALSE)), three = se(NeweyWest(fit, lag = 3, prewhite = FALSE)),
  ordered = se(NeweyWest(fit, lag = 5, order.by = belts$kms, prewhite = FALSE))
)
line <- lm(mpg ~ wt + factor(cyl), mtcars, weights = gear)
rate <- settled(glm(breaks ~ wool + tension, poisson, warpbreaks, control = exact))
nb <- MASS::glm.nb(breaks ~ wool + tension, warpbreaks, control = exact)
out$base <- list(
  prediction = unname(predict(line, mtcars[1:3, ], interval = "prediction", weights = c(1, 2, 5), level = 0.9)),
  covratio = unname(covratio(rate)), partial = unname(residuals(rate, "partial")),
  working = unname(weights(rate, "working")), dispersion = anova(rate, dispersion = 4, test = "Chisq")[-1, 5],
  robust = Anova(rate, test.statistic = "Wald", vcov. = vcovHC(rate, "HC3"))$Chisq,
  boundary = 2 * as.numeric(logLik(nb) - logLik(rate)), counts = unname(predprob(nb)[1, 1:30])
)
cat(toJSON(out, digits = NA, auto_unbox = TRUE, pretty = TRUE))
