"""From a stored policy to one that runs: resolve, build, bind."""
