# What the models that tests/saving/version_3 added must predict for ever.
# Rscript tests/reference/saved_terms.R
library(mgcv)

case <- function(new, fit, se = NULL) list(new = as.list(new), fit = c(unname(fit)), se = c(unname(se)))
smooth <- function(fit, new) {
  found <- predict(fit, new, type = "response", se.fit = TRUE)
  case(new, found$fit, found$se.fit)
}

subjects <- data.frame(Days = c(0, 4, 12), Subject = c(308, 372, 1))
linear <- lme4::lmer(Reaction ~ Days + (Days | Subject), lme4::sleepstudy)

broods <- data.frame(cHEIGHT = c(-50, 0, 30), LOCATION = c(1, 4, 99), BROOD = c(501, 504, 1))
nested <- glmmTMB::glmmTMB(
  TICKS ~ cHEIGHT + (1 | LOCATION / BROOD), lme4::grouseticks, glmmTMB::nbinom2
)

days <- data.frame(Temp = c(50, 75, 90), Wind = c(3, 10, 25), Solar.R = c(20, 200, 300), Month = c(5, 7, 9))
absorbed <- fixest::fepois(Ozone ~ Temp | Month[Wind], airquality, glm.tol = 1e-12, fixef.tol = 1e-10)
curves <- gam(
  Ozone ~ s(Temp, k = 5) + te(Wind, Solar.R, k = 3), gaussian("log"), airquality, method = "REML"
)

flowers <- data.frame(Petal.Length = c(1.5, 4, 8), Species = levels(iris$Species))
by_level <- gam(
  Sepal.Length ~ Species + s(Petal.Length, by = Species, bs = "cr", k = 4), data = iris, method = "REML"
)

# The saved model has lump(carb, min = 5) and a bound of -3 on wt, which binds.
cars <- data.frame(carb = c(1, 4, 7), wt = c(2, 3, 4))
lumped <- function(d) transform(d, carb = factor(ifelse(carb %in% c(1, 2, 4), carb, "Other")))
bounded <- lm(mpg ~ carb + offset(-3 * wt), lumped(mtcars))
levels <- predict(bounded, lumped(cars), se.fit = TRUE)

# The multinomial resp ~ Anger + (1 | item), as a Poisson model with a nearly free effect for each row.
answers <- function(d) {
  long <- merge(cbind(d, row = seq_len(nrow(d))), data.frame(class = c("no", "perhaps", "yes")))
  transform(long, second = 1 * (class == "perhaps"), third = 1 * (class == "yes"))
}
classes <- glmmTMB::glmmTMB(
  1 * (resp == class) ~ 0 + second / Anger + third / Anger + (0 + second + third | item) + (1 | row),
  answers(lme4::VerbAgg), poisson,
  start = list(theta = c(0, 0, 0, log(1e5))), map = list(theta = factor(c(1:3, NA))),
  control = glmmTMB::glmmTMBControl(optimizer = optim, optArgs = list(method = "BFGS"), optCtrl = list(reltol = 1e-15))
)
items <- data.frame(Anger = c(12, 20, 35), item = c("S1WantCurse", "S4DoShout", "new"))
odds <- matrix(predict(classes, answers(items), type = "response", allow.new.levels = TRUE), 3)

jsonlite::write_json(
  list(
    linear_mixed = case(subjects, predict(linear, subjects, allow.new.levels = TRUE)),
    nested = case(broods, predict(nested, broods, type = "response", allow.new.levels = TRUE)),
    mixed_classes = list(new = as.list(items), fit = odds / rowSums(odds), se = NULL),
    absorbed = case(days, predict(absorbed, days)),
    smooths = smooth(curves, days),
    by_level = smooth(by_level, flowers),
    bounded = case(cars, levels$fit, levels$se.fit)
  ),
  "tests/reference/saved_terms.json", digits = 10, auto_unbox = TRUE, pretty = TRUE, null = "null"
)
