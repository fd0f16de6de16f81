"""One file a method. Each turns a step of the plan into native code."""
