{{- /*
The CRDs and admission policies, which the binary derives from its types when it makes this chart. They are
templates, so that Helm upgrades them. They have the keep policy, so that an uninstall neither deletes users'
resources nor stops validating them.
*/}}
{{- range .Files.Glob "api/*.yaml" }}
{{ toString . }}
{{- end }}
{{- $served := list }}
{{- range list "v1" "v1beta1" "v1alpha1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $served = append $served . }}
{{- end }}
{{- end }}
{{- with first $served }}
{{ $.Files.Get (printf "api/mutating-policy/%s.yaml" .) }}
{{- end }}
