package cli

// version is the latest release's. It is a variable only so that the linker can
// stamp a package with its own: scripts/package reads this line.
var version = "0.1.0"
