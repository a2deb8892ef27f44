# The power fails while pods run. After the boot, every VF and every address is free.
use Mojo::Base 'FastIOV::Test', -signatures;
use testapi;

sub taken ($self) {
    my $vfs = grep { $_->{state} ne 'free' } @{$self->json_of('fastiovctl vfs --json')};
    return "$vfs VFs, " . $self->output_of(q{find /run /var/lib -path '*/cni/networks/*' -name '198.*' | wc -l}) . ' addresses';
}

sub run ($self, @) {
    my $pods = @{$self->kept('pods')};
    $self->expect_equal('what is taken before the cut', $self->taken, "$pods VFs, $pods addresses");
    # host-local keeps the addresses of a network with no dataDir on the disk.
    $self->output_of('install -D /dev/null /var/lib/cni/networks/other/198.18.9.9; sync');
    power('reset');
    $self->await('logged in to');
    $self->expect_running;
    $self->expect_equal('what is taken after it', $self->taken, '0 VFs, 0 addresses');
    return;
}

1;
