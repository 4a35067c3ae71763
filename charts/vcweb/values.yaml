# observe: watch beside Volcano. schedule: be the scheduler named volcano, and its controllers.
mode: observe

image:
  repository: vcweb # where you pushed it
  tag: "" # the chart's appVersion
  pullSecrets: []

# PostgreSQL and Redis are yours to bring. Give both addresses, and the chart makes the Secret.
# Give neither, and it uses one that you have made, with the keys that docs/install.md lists.
secretName: vcweb
database:
  url: "" # postgres://USER:PASSWORD@HOST/DATABASE
redis:
  url: "" # redis://:PASSWORD@HOST
secretKey: "" # made at install, and kept by upgrades
adminPassword: "" # made at the first start, and printed once in the log of a web pod

# Whether people may edit queues through vcweb. null means only in the mode schedule.
editing: null
# Whether they may hold, release, reprioritise and cancel jobs. It needs the mode schedule.
jobActions: false
# Whether the scheduler may patch nodes, as deviceshare.NodeLockEnable needs in the mode schedule.
nodeLock: false
# Volcano's CRDs, for a cluster that never had Volcano. Uninstalling leaves them in place.
installCRDs: false

# The scheduler's configuration, as text. Empty means the recommended one. Observing reads Volcano's.
schedulerConfiguration: ""
# More VCWEB_ settings, for every process.
env: {}

web:
  replicas: 2
  resources: {requests: {cpu: 250m, memory: 512Mi}}
worker:
  replicas: 2
  resources: {requests: {cpu: "1", memory: 1Gi}}
nodeSelector: {}
tolerations: []

ingress:
  enabled: false
  host: ""
  className: ""
  annotations: {}
  tlsSecretName: "" # with one, the address is https://

webhook:
  enabled: false
  replicas: 2
  resources: {requests: {cpu: 100m, memory: 128Mi}}
  # Set the owner label to the user who submits.
  setOwner: false
  # The users whose objects keep their parent's owner. Empty means every service account.
  controllers: []
  certManager:
    # Without it, a certificate is made at install, for ten years, and kept by upgrades.
    enabled: false
    issuerRef: {} # empty means an authority of its own

monitoring:
  # These two need the Prometheus Operator.
  alerts: false
  scrapeTokenSecret: "" # a Secret whose key "token" is a viewer's API token
  # A ConfigMap that Grafana's sidecar picks up.
  dashboard: false
  labels: {}
