"""What is particular to naming plants: the closed-form head, and distillation from a teacher."""
