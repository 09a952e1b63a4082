"""Turn a candidate and a bed into a verdict. Start at `graders.grader.Grader`."""
