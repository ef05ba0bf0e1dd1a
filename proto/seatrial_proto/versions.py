"""Which releases can talk to each other."""

RELEASE = "0.3.0"
PROTOCOL_VERSION = 1
MIN_PROTOCOL_VERSION = 1


def incompatibility(peer: str, release: str, newest: int, oldest: int) -> str | None:
    """Why a peer that speaks protocols `oldest` to `newest` cannot work with this release, if so."""
    if newest >= MIN_PROTOCOL_VERSION and oldest <= PROTOCOL_VERSION:
        return None
    older = "it" if newest < MIN_PROTOCOL_VERSION else f"the installation of {RELEASE}"
    return (
        f"the {peer} (release {release or 'unknown'}) speaks protocols {oldest} to {newest}, but release "
        f"{RELEASE} speaks {MIN_PROTOCOL_VERSION} to {PROTOCOL_VERSION}: upgrade {older}"
    )
