project('user', 'c')

executable('user', '../src/main.c', dependencies: dependency('courier', version: '>=1.2'))
