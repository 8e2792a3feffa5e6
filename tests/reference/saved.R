# What the models in tests/saving/version_1 must predict for ever. The data are those of MASS.
# Rscript tests/reference/saved.R
library(MASS)
library(splines)
tight <- glm.control(epsilon = 1e-14, maxit = 200)

case <- function(fit, new) {
  found <- predict(fit, new, type = "response", se.fit = TRUE)
  list(new = as.list(new), fit = unname(found$fit), se = unname(found$se.fit), aic = AIC(fit))
}

mothers <- data.frame(
  age = c(16, 25, 50), lwt = c(95, 130, 240), race = 1:3, smoke = c(1, 0, 1), ftv = c(0, 1, 6)
)
cars <- data.frame(
  District = c(1, 2, 4), Group = c("<1l", ">2l", "1-1.5l"), Age = c("<25", "30-35", ">35"),
  Holders = c(10, 250, 3000)
)
pupils <- data.frame(Eth = c("A", "N", "N"), Sex = c("F", "M", "F"), Age = c("F0", "F2", "F3"))
tenants <- data.frame(Infl = c("Low", "High"), Cont = c("High", "Low"))
insurance <- transform(Insurance, Group = as.character(Group), Age = as.character(Age))

multinomial <- nnet::multinom(
  factor(as.character(Sat)) ~ Infl + Cont, housing, weights = Freq, reltol = 1e-16, trace = FALSE
)
columns <- c("age", "lwt", "smoke")
lasso <- glmnet::glmnet(
  as.matrix(birthwt[columns]), birthwt$low, "binomial", lambda = 0.05, control = list(thresh = 1e-16)
)
# The saved model saw no low birth in race 3: its limit there is 0, and the other rows decide the rest.
kept <- subset(birthwt, race != 3)
limits <- predict(glm(low ~ lwt + factor(race), binomial, kept, control = tight), mothers[1:2, ], "response")

jsonlite::write_json(
  list(
    splines = case(glm(
      low ~ ns(age, 3) + bs(lwt, df = 4) + factor(race) * smoke, binomial, birthwt, control = tight
    ), mothers),
    # The saved model also has the aliased term smoke.
    transforms = case(glm(
      bwt ~ poly(age, 2) + scale(lwt) + cut(ftv, c(-Inf, 0, 1, Inf)) + ordered(race) + I(2 * smoke),
      Gamma("log"), birthwt, control = tight
    ), mothers),
    exposure = case(glm(
      Claims ~ factor(District) + Group + Age, poisson, insurance, offset = log(Holders),
      contrasts = list(Group = "contr.sum"), control = tight
    ), cars),
    theta = case(glm.nb(Days ~ Eth * Sex + Age, quine, control = tight), pupils),
    matrix = case(glm(bwt ~ age + lwt + smoke, gaussian, birthwt, weights = ftv + 1), mothers),
    separation = list(new = as.list(mothers), fit = c(unname(limits), 0)),
    lasso = list(
      new = as.list(mothers),
      fit = c(predict(lasso, as.matrix(mothers[columns]), type = "response"))
    ),
    multinomial = list(new = as.list(tenants), fit = unname(predict(multinomial, tenants, "probs")))
  ),
  "tests/reference/saved.json", digits = NA, auto_unbox = TRUE, pretty = TRUE
)
