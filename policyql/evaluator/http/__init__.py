"""The HTTP client that both scanners share: requests, answers, URLs and cookies."""
