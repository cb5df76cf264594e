from monitor.cli.options import ConfigPath


def run(config: ConfigPath) -> None:
    """Run the daemon, on Kafka if the config has [kafka], or else on JSON lines from standard input."""
    from monitor.config.settings import load_settings

    settings = load_settings(config)

    from monitor.service.launch import launch

    launch(settings)
