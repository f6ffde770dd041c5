# What the page says.
greeting: Hello
# How many pods serve it.
replicas: 1
image:
  repository: nginxinc/nginx-unprivileged
  # By default, the chart's appVersion.
  tag: ""
