-- Gives each of KEYS the life in seconds that ARGV has for it, and deletes those with none. It is a script of its own.
for i, key in ipairs(KEYS) do
  redis.call('EXPIRE', key, ARGV[i])
end
