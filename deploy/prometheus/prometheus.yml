# For `seatrial collector --metrics 0.0.0.0:9431`. Merge it into the site's own configuration.
global:
  evaluation_interval: 30s

rule_files:
  - seatrial-rules.yml

scrape_configs:
  - job_name: seatrial # the rules use this name
    scrape_interval: 30s
    # The page of a large fleet takes some seconds, since the collector serves its agents meanwhile.
    scrape_timeout: 25s
    static_configs:
      - targets: ["collector.example.com:9431"]
