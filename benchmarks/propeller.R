# propeller's method (Phipson et al. 2022): limma's robust moderated t-test on the logits of counted fractions.
# Reads a CSV with the columns run, group, and one of counts for each type. Each group is set against the first.
suppressMessages(library(limma))
paths <- commandArgs(trailingOnly = TRUE)
table <- read.csv(paths[1], check.names = FALSE)
results <- lapply(split(table, table$run), function(samples) {
  counts <- as.matrix(samples[, -(1:2)]) + 0.5
  logits <- t(qlogis(counts / rowSums(counts)))
  design <- model.matrix(~ factor(samples$group))
  p_values <- eBayes(lmFit(logits, design), robust = TRUE)$p.value[, -1]
  data.frame(q_value = p.adjust(p_values, "BH"))
})
write.csv(do.call(rbind, results), paths[2], row.names = FALSE)
