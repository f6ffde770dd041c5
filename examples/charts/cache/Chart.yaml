apiVersion: v2
name: cache
description: One Valkey server with a volume
keywords: [cache, redis, valkey]
version: 0.1.0
appVersion: "8.1"
