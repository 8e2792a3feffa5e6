# Rscript tests/reference/levels.R > tests/reference/levels.json
suppressMessages({library(MASS); library(emmeans); library(jsonlite)})
exact <- glm.control(epsilon = 1e-14, maxit = 100)
table_of <- function(fit) list(names = names(coef(fit)), coef = unname(coef(fit)),
                               se = unname(sqrt(diag(vcov(fit)))), nobs = nobs(fit))
formulas <- c("Pulse ~ addNA(M.I) + Age", "Pulse ~ addNA(cut(Height, c(90, 160, 175, 210))) * Sex",
              "Pulse ~ addNA(Height > 170) + addNA(Exer)", "Pulse ~ addNA(M.I, ifany = TRUE) - 1")
missing <- sapply(formulas, function(f) table_of(glm(as.formula(f), data = survey)), simplify = FALSE)

# Levels are weighed on the rows that the fit uses: these have a luggage room.
cars <- Cars93[!is.na(Cars93$Luggage.room), ]
totals <- tapply(cars$Passengers, as.character(cars$Manufacturer), sum)
kept <- names(totals)[totals >= 20]
cars$maker <- factor(ifelse(cars$Manufacturer %in% kept, as.character(cars$Manufacturer), "Other"),
                     c(kept, "Other"))
cars$type <- relevel(droplevels(cars$Type), names(which.max(tapply(cars$Passengers, cars$Type, sum))))
pooled <- table_of(glm(Price ~ maker + type + Luggage.room, Gamma("log"), cars, Passengers, control = exact))

fit <- glm(Days ~ Age * Sex + Eth, poisson, quine, control = exact)
at <- function(by) {
  grid <- ref_grid(fit, at = list(Eth = "N", Sex = "M"))
  found <- summary(emmeans(grid, by, weights = as.vector(table(quine$Age))))
  list(fit = found$emmean, se = found$SE)
}
cat(toJSON(list(missing = missing, pooled = pooled, average = at(~ Sex * Eth)),
           digits = NA, auto_unbox = TRUE, pretty = TRUE))
