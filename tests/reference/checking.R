# Writes checking.json. Run from the repository root: Rscript tests/reference/checking.R
library(MASS)
exact <- glm.control(epsilon = 1e-14, maxit = 100)

# Pearson's statistic in groups cut at the distinct quantiles of the fitted probabilities.
hosmer <- function(y, p, groups) {
  group <- droplevels(cut(p, unique(quantile(p, 0:groups / groups)), include.lowest = TRUE))
  size <- c(table(group))
  expected <- tapply(p, group, sum)
  statistic <- sum((tapply(y, group, sum) - expected)^2 / (expected * (1 - expected / size)))
  c(statistic, nlevels(group) - 2, pchisq(statistic, nlevels(group) - 2, lower.tail = FALSE))
}
scores <- function(y, p) list(
  auc = as.numeric(pROC::auc(y, p, levels = 0:1, direction = "<")),
  ks = unname(suppressWarnings(ks.test(p[y == 1], p[y == 0]))$statistic),
  brier = mean((y - p)^2),
  calibration_slope = unname(coef(glm(y ~ qlogis(p), binomial, control = exact))[2])
)

train <- birthwt[c(TRUE, FALSE), ]
test <- birthwt[c(FALSE, TRUE), ]
probit <- glm(low ~ lwt + smoke + factor(race), binomial("probit"), train, control = exact)
low <- glm(low ~ age + lwt + smoke, binomial, birthwt, control = exact)
tied <- glm(low ~ smoke + ui + factor(race), binomial, birthwt, control = exact)

girls <- glm(cbind(Menarche, Total - Menarche) ~ Age, binomial, menarche, control = exact)
each <- with(menarche, list(
  y = rep(rep(1:0, length(Age)), rbind(Menarche, Total - Menarche)), p = rep(fitted(girls), Total)
))

residual <- birthwt$low - fitted(low)
by_race <- lm(residual ~ 0 + factor(race), birthwt)
types <- c("HC0", "HC1", "HC2", "HC3")

counts <- function(fit) unname(colSums(pscl::predprob(fit, at = 0:20)))
days <- Days ~ Eth + Sex
jsonlite::write_json(list(
  holdout = scores(test$low, predict(probit, test, type = "response")),
  grouped = scores(each$y, each$p),
  hosmer = list(
    low = lapply(c(10, 7, 4), hosmer, y = birthwt$low, p = fitted(low)),
    tied = lapply(c(10, 7, 4), hosmer, y = birthwt$low, p = fitted(tied)),
    grouped = lapply(c(10, 7, 4), hosmer, y = each$y, p = each$p)
  ),
  bin_means = unname(coef(by_race)),
  bin_se = sapply(types, function(t) unname(sqrt(diag(sandwich::vcovHC(by_race, t)))), simplify = FALSE),
  expected_counts = list(
    poisson = counts(glm(days, poisson, quine, control = exact)),
    negative_binomial = counts(glm.nb(days, quine, control = exact)),
    zero_inflated = counts(pscl::zeroinfl(days, quine, reltol = 1e-15))
  )
), "tests/reference/checking.json", auto_unbox = TRUE, digits = 12)
