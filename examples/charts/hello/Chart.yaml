apiVersion: v2
name: hello
description: A web page that greets its visitors
keywords: [web, nginx]
version: 1.0.0
appVersion: "1.27"
