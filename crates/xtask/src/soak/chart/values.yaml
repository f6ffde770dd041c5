name: site
parts: 1
image: app
podAnnotations: {}
prefix: data0
specEdit: "0"
sourceEdit: "0"
database: {enabled: false}
