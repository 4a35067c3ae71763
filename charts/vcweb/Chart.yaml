apiVersion: v2
name: vcweb
description: A batch scheduler for Kubernetes that shows its reasoning
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [batch, gpu, scheduler, volcano]
