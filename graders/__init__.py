"""Turn a submission and a bed into a verdict. Start at `graders.grader.Grader`."""
