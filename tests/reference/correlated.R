# Rscript tests/reference/correlated.R > tests/reference/correlated.json
suppressMessages({library(geepack); library(jsonlite)})
data(ohio); data(dietox); data(seizure)
exact <- geese.control(epsilon = 1e-13, maxit = 500)
pigs <- dietox[seq_len(nrow(dietox)) %% 7 != 0, ]  # with gaps in time
pigs$Pig <- factor(pigs$Pig, unique(pigs$Pig))
pigs$w <- 1 + seq_len(nrow(pigs)) %% 3
epil <- MASS::epil
figures <- function(fit) {
  s <- summary(fit)
  list(coef = unname(coef(fit)), se = s$coefficients[, 2], naive = sqrt(diag(fit$geese$vbeta.naiv)),
       alpha = unname(fit$geese$alpha), dispersion = unname(fit$geese$gamma))
}
out <- list()
for (corstr in c("independence", "exchangeable", "ar1", "unstructured")) {
  fit <- eval(bquote(geeglm(resp ~ age * smoke, binomial, ohio, id = id, corstr = .(corstr), control = exact)))
  out[[paste("ohio", corstr)]] <- c(figures(fit), qic = unname(QIC(fit)[1]))
  fit <- eval(bquote(geeglm(y ~ lbase + trt + offset(lage), poisson, epil, id = subject, corstr = .(corstr), control = exact)))
  out[[paste("epil", corstr)]] <- c(figures(fit), qic = unname(QIC(fit)[1]))
}
for (corstr in c("exchangeable", "ar1")) {
  out[[paste("pigs", corstr)]] <- figures(geeglm(Weight ~ Time + Evit, gaussian, pigs, id = Pig, waves = Time, corstr = corstr, control = exact))
  out[[paste("weighted", corstr)]] <- figures(geeglm(Weight ~ log(Time), Gamma("log"), pigs, weights = w, id = Pig, waves = Time, corstr = corstr, control = exact))
}
cat(toJSON(out, digits = NA, auto_unbox = TRUE, pretty = TRUE))
