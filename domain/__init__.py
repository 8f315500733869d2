"""Pure rules: values, workflows, targets, policy, reduction, cards and replies. No I/O."""
