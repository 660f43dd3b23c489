"""The served tasks: small services that a model must explore, because their advisories say too little."""
