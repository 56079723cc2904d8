package weir

// generation is the weight at which a table starts to forget. An entry weighs 1, and more if its key is long.
const generation = 50_000

// table is a bounded map that forgets the entries which have gone unused longest, half a table at a time.
type table[K interface {
	comparable
	weight() int
}, V any] struct {
	recent, older map[K]V
	weight        int
}

func (t *table[K, V]) get(key K) (V, bool) {
	value, ok := t.recent[key]
	if !ok {
		if value, ok = t.older[key]; ok {
			t.set(key, value)
		}
	}
	return value, ok
}

func (t *table[K, V]) set(key K, value V) {
	if _, ok := t.recent[key]; !ok {
		delete(t.older, key)
		if t.weight += key.weight(); t.weight > generation || t.recent == nil {
			t.older, t.recent, t.weight = t.recent, map[K]V{}, key.weight()
		}
	}
	t.recent[key] = value
}

func (t *table[K, V]) delete(key K) {
	if _, ok := t.recent[key]; ok {
		t.weight -= key.weight()
	}
	delete(t.recent, key)
	delete(t.older, key)
}
