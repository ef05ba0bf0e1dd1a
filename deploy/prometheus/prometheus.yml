# For `seatrial collector --metrics 0.0.0.0:9431`. Merge it into the site's own configuration.
global:
  evaluation_interval: 30s

rule_files:
  - seatrial-rules.yml

scrape_configs:
  - job_name: seatrial # the rules use this name
    scrape_interval: 60s
    # The page of 16,000 GPUs takes over the default 10 s, since the collector serves its agents meanwhile.
    scrape_timeout: 55s
    static_configs:
      - targets: ["collector.example.com:9431"]
