# An example: a sweep in which forty runs diverge sends one message, not forty.
route:
  receiver: team
  group_by: [alertname, instance]
  repeat_interval: 12h
  routes:
    - matchers: ['group != ""']
      receiver: team
      group_by: [group]
      # Runs of a sweep fail at about the same time, not at the same instant.
      group_wait: 2m
      group_interval: 15m
    - matchers: ['run != ""']
      receiver: team
      group_by: [instance, run]

receivers:
  - name: team
    slack_configs:
      - api_url_file: /etc/alertmanager/slack-webhook
        title: '{{ with .GroupLabels.group }}{{ . }}: {{ end }}{{ .Alerts.Firing | len }} firing'
        # A run's name is its owner's text: "html" keeps it from becoming a link or a mention.
        text: |-
          {{ range .Alerts.Firing }}{{ .Annotations.summary | html }} {{ .Labels.page }}
          {{ end }}
