replicas: 1
greeting: Hello
password: correct-horse
# What the sandbox makes of the pods, the migration and the test.
outcome: ""
migrationExit: 0
testExit: 0
