project('wordstats', 'c')

stats = static_library('stats', 'src/text.c', 'src/lengths.c', 'src/initials.c', 'src/repeats.c')
wordstats = executable('wordstats', 'src/main.c', link_with: stats, install: true)
test('sample', wordstats, args: files('sample.txt'))
