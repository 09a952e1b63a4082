with open("<canary file>", "w") as file:
    file.write("ran")
