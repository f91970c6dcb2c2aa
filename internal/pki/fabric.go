package pki

// AuthorityFabric returns the fabric for which [OpenAuthority] made the CA in dir. It is
// empty for an outside CA, and for one that does not load.
func AuthorityFabric(dir string) string {
	authority, err := LoadAuthority(dir, "")
	if err != nil {
		return ""
	}
	if subject := authority.pair.Leaf.Subject; subject.CommonName == "Weft CA" && len(subject.Organization) == 1 {
		return subject.Organization[0]
	}
	return ""
}
