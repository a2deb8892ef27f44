# The image boots as it ships, and gives each PF a pool.
use Mojo::Base 'FastIOV::Test', -signatures;
use Carp 'croak';
use FastIOV::Machine 'vf_count';
use testapi;

sub run ($self, @) {
    my $began = time;
    select_console('root');
    wait_serial(qr/root\@fastiov.*\#[ ]/x, timeout => $self->patience) or croak 'the console did not log in';
    # A line that wraps would not be recognised in its echo.
    type_string("PS1='# '; export TERM=dumb SYSTEMD_PAGER=; stty columns 4096; bind 'set enable-bracketed-paste off'\n");
    $self->expect_equal('the state of the system', $self->output_of('systemctl is-system-running --wait || systemctl --failed'), 'running');
    record_info('check', $self->output_of('fastiovctl check'));
    $self->expect_equal('free VFs', $self->json_of('fastiovctl status --json')->{vfs}{free}, vf_count());
    $self->keep(figures => {boot_s => time - $began});
    return;
}

1;
