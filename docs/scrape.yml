# Add this to prometheus.yml. Each target runs:
#     gputui serve --bind 0.0.0.0 --token-file /etc/gputui/token
scrape_configs:
  - job_name: gputui
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/prometheus/gputui-token
    static_configs:
      - targets: ["node1:5000", "node2:5000"]
