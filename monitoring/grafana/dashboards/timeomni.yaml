apiVersion: 1
providers:
  - name: timeomni
    options: {path: /etc/timeomni}
