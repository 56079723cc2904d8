package weir

import (
	"net/netip"
	"slices"
	"strings"
)

// maxHops is as far as a node reads X-Forwarded-For.
const maxHops = 32

func parseRanges(texts []string) (ranges []netip.Prefix) {
	for _, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			ranges = append(ranges, prefix)
		}
	}
	return ranges
}

// callerBehind reads the hops from the right, for as long as trusted proxies wrote them. The rest is the visitor's.
func callerBehind(proxies []netip.Prefix, caller, hops string) string {
	for n := 0; n < maxHops && len(proxies) > 0; n++ {
		address, err := netip.ParseAddr(caller)
		if withPort, portErr := netip.ParseAddrPort(caller); portErr == nil {
			address, err = withPort.Addr(), nil
		}
		if err != nil {
			return "unknown"
		}
		address = address.Unmap().WithZone("")
		if hops == "" || !slices.ContainsFunc(proxies, func(each netip.Prefix) bool { return each.Contains(address) }) {
			return address.String()
		}
		comma := strings.LastIndexByte(hops, ',')
		if hop := strings.TrimSpace(hops[comma+1:]); hop != "" {
			caller = hop
		}
		hops = hops[:max(0, comma)]
	}
	return caller
}
