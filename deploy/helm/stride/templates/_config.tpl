{{/* A key of [consumer] in stride.toml. Takes a list: the root context, the key and its default. */}}
{{- define "stride.consumerSetting" -}}
{{- $config := fromToml (first .).Values.config -}}
{{- with $config.Error }}{{ fail (printf "config is not TOML: %s" .) }}{{ end -}}
{{- dig "consumer" (index . 1) (last .) $config -}}
{{- end -}}

{{/* [consumer] grace in seconds, and 15 more to hand ranges back and leave the group. */}}
{{- define "stride.terminationSeconds" -}}
{{- $grace := include "stride.consumerSetting" (list . "grace" "25s") | nospace -}}
{{- if not (regexMatch "^([0-9]+(ms|s|m|h))+$" $grace) -}}
{{- fail (printf "write [consumer] grace in whole ms, s, m or h, not as %q" $grace) -}}
{{- end -}}
{{- $units := dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000 -}}
{{- $millis := 0 -}}
{{- range regexFindAll "[0-9]+[a-z]+" $grace -1 -}}
{{- $millis = add $millis (mul (regexFind "[0-9]+" . | atoi) (get $units (regexFind "[a-z]+" .))) -}}
{{- end -}}
{{- add (div $millis 1000) 15 -}}
{{- end -}}
