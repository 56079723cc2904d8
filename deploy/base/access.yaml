# Limited tokens. It holds only their digests. To add one: weir token NAME --use 'PREFIX/*' >> deploy/base/access.yaml
tokens:
