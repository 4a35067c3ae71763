{{- /* What every webhook has. Whenever it is down or slow, the write goes through. */}}
{{- define "vcweb.webhook" -}}
{{- $namespace := .root.Release.Namespace -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
timeoutSeconds: 5
clientConfig:
  service: {name: webhook, namespace: {{ $namespace }}, path: {{ .path }}}
  {{- with .authority }}
  caBundle: {{ . }}
  {{- end }}
matchConditions:
  # So that scheduling never waits for the webhook.
  - name: not-vcwebs-own
    expression: >-
      !(request.userInfo.username in
      ['system:serviceaccount:{{ $namespace }}:worker', 'system:serviceaccount:{{ $namespace }}:web'])
{{- end }}

{{- define "vcweb.volcanosKinds" -}}
- {apiGroups: [batch.volcano.sh], apiVersions: [v1alpha1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
- {apiGroups: [flow.volcano.sh], apiVersions: [v1alpha1], resources: [jobflows, jobtemplates], operations: [CREATE, UPDATE]}
- {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [podgroups, queues], operations: [CREATE, UPDATE]}
{{- end }}

{{- if .Values.webhook.enabled }}
{{- $namespace := .Release.Namespace }}
{{- $host := printf "webhook.%s.svc" $namespace }}
{{- $authority := "" }}
{{- $annotations := dict }}
{{- if .Values.webhook.certManager.enabled }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/webhook" $namespace) }}
{{- $issuer := .Values.webhook.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "name" "webhook" }}
{{- /* An authority that lasts, so that a renewed certificate is trusted at once. */}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: self-signed, namespace: {{ $namespace }}}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: webhook-authority, namespace: {{ $namespace }}}
spec: {isCA: true, commonName: vcweb-webhook, duration: 87600h, secretName: webhook-authority, issuerRef: {name: self-signed}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: webhook, namespace: {{ $namespace }}}
spec: {ca: {secretName: webhook-authority}}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: webhook, namespace: {{ $namespace }}}
spec: {dnsNames: [{{ $host }}], secretName: webhook-tls, issuerRef: {{ toJson $issuer }}}
{{- else }}
{{- $data := (lookup "v1" "Secret" $namespace "webhook-tls").data }}
{{- if not $data }}
{{- $made := genCA "vcweb-webhook" 3650 }}
{{- $issued := genSignedCert $host nil (list $host) 3650 $made }}
{{- $data = dict "ca.crt" (b64enc $made.Cert) "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) }}
{{- end }}
{{- $authority = index $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata: {name: webhook-tls, namespace: {{ $namespace }}}
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Release.Name }}, annotations: {{ toJson $annotations }}}
webhooks:
  - name: validate.webhook.vcweb
    {{- include "vcweb.webhook" (dict "root" . "path" "/validate" "authority" $authority) | nindent 4 }}
    rules:
      {{- include "vcweb.volcanosKinds" . | nindent 6 }}
      - {apiGroups: [scheduling.volcano.sh], apiVersions: [v1beta1], resources: [queues], operations: [DELETE]}
      - {apiGroups: [topology.volcano.sh], apiVersions: [v1alpha1], resources: [hypernodes], operations: [CREATE, UPDATE]}
---
{{- $mutate := dict "root" . "path" "/mutate" "authority" $authority }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{ .Release.Name }}, annotations: {{ toJson $annotations }}}
webhooks:
  - name: default.webhook.vcweb
    {{- include "vcweb.webhook" $mutate | nindent 4 }}
    rules:
      {{- include "vcweb.volcanosKinds" . | nindent 6 }}
  {{- if .Values.webhook.setOwner }}
  - name: owner.webhook.vcweb
    # Another webhook may be the one that sets schedulerName.
    reinvocationPolicy: IfNeeded
    {{- include "vcweb.webhook" $mutate | nindent 4 }}
      - name: is-ours
        expression: >-
          (has(object.spec.schedulerName) ? object.spec :
          has(object.spec.template) ? object.spec.template.spec :
          has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec.template.spec : object.spec)
          .schedulerName == 'volcano'
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, replicasets, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
  {{- end }}
{{- end }}
